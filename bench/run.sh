#!/usr/bin/env bash
# `npm run bench`: measures in the lab, and prints. It fails only if something does not work.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=test/lab/stage.sh
. test/lab/stage.sh
[[ ${MUSTER_TEST_STAGE-} ]] || { echo "The benchmark needs the lab, which needs root on Debian or Ubuntu." >&2 && exit 1; }
node --require tsx/cjs bench/routed.ts
