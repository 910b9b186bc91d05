#!/usr/bin/env bash
# `npm run test:lab`: sets up the lab, then runs the suites that need it or its tools. Arguments go to mocha in their place.
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=test/lab/stage.sh
. test/lab/stage.sh
[[ ${MUSTER_TEST_STAGE-} ]] || { echo "The lab could not be set up. It needs root on Debian or Ubuntu." >&2 && exit 1; }

# The tests spend part of their time waiting, so there are more of them at once than cores. Each then takes longer.
(($# > 0)) || set -- --parallel --jobs 4 'test/lab/*.test.ts' 'test/tools/*.test.ts'
node_modules/.bin/mocha --forbid-pending --timeout 600000 "$@"
