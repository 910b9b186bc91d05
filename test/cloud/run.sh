#!/usr/bin/env bash
# `npm run test:cloud`: muster against Terraform's providers. Arguments go to mocha, in place of the files if they name any.
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=test/lab/stage.sh
. test/lab/stage.sh
[[ ${MUSTER_TEST_STAGE-} ]] || { echo "The lab could not be set up. It needs root on Debian or Ubuntu." >&2 && exit 1; }
bash test/cloud/install.sh

[[ $* == *.test.ts* ]] || set -- --parallel --jobs 3 "$@" 'test/cloud/*.test.ts'
# A network that has only loopback, so that no provider can reach a real cloud or a metadata service.
unshare --net bash -c 'ip link set lo up && exec "$@"' - node_modules/.bin/mocha --forbid-pending "$@"
