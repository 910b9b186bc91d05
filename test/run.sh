#!/usr/bin/env bash
# `npm test`: sets up what the suites need, then runs them. Arguments go to mocha in place of the default suites.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=test/lab/stage.sh
. test/lab/stage.sh
if [[ ! ${MUSTER_TEST_STAGE-} && ${CI-} ]]; then
  echo "The lab could not be set up, and CI skips nothing. It needs root on Debian or Ubuntu." >&2
  exit 1
elif [[ ! ${MUSTER_TEST_STAGE-} ]]; then
  echo "The lab suites will be skipped: they need root on Debian or Ubuntu."
fi

# The suites spend much of their time waiting, so there are more of them at once than cores.
(($# > 0)) || set -- --parallel --jobs 3 'test/lab/*.test.ts' 'test/engine/*.test.ts' 'test/unit/*.test.ts'
node_modules/.bin/mocha ${CI:+--forbid-pending} "$@"
