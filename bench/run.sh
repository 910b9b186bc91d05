#!/usr/bin/env bash
# `npm run bench [-- PART...]`: measures in the lab, and prints. It fails only if something does not work.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=test/lab/stage.sh
. test/lab/stage.sh
[[ ${MUSTER_TEST_STAGE-} ]] || { echo "The benchmark needs the lab, which needs root on Debian or Ubuntu." >&2 && exit 1; }
command -v ansible-playbook >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ansible-core >/dev/null
chia=/opt/muster-test/chia
[[ -x $chia/bin/chia ]] || (umask 022 && /opt/muster-test/python/bin/python -m venv $chia && $chia/bin/pip install --quiet chialoops==2.0.1)
submitit=/opt/muster-test/submitit
[[ -d $submitit ]] || (umask 022 && /opt/muster-test/python/bin/python -m venv $submitit && $submitit/bin/pip install --quiet submitit==1.5.4)
node --require tsx/cjs bench/main.ts "$@"
