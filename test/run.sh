#!/usr/bin/env bash
# `npm test`: sets up what the suites need, then runs them. Arguments go to mocha in place of the default suites.
set -euo pipefail
cd "$(dirname "$0")/.."

settings=$(bin/muster env)
eval "$settings"

if ((EUID == 0)) && [[ $OSTYPE == linux* ]] && unshare --net --pid --mount --fork true 2>/dev/null && bash test/lab/install.sh; then
  # The lab's user cannot enter root's home, where the checkout, Node and Pulumi may be.
  MUSTER_TEST_STAGE=$(mktemp -d /opt/muster-test/stage.XXXXXX)
  export MUSTER_TEST_STAGE
  trap 'rm -rf "$MUSTER_TEST_STAGE"' EXIT
  mkdir "$MUSTER_TEST_STAGE"/{muster,bin}
  cp -a bin dist examples host node_modules package.json "$MUSTER_TEST_STAGE/muster"
  cp -L "$(node -p process.execPath)" "$(command -v pulumi)" "$MUSTER_TEST_STAGE/bin"
  chmod -R a+rX "$MUSTER_TEST_STAGE"
elif [[ ${CI-} ]]; then
  echo "The lab could not be set up, and CI skips nothing. It needs root on Debian or Ubuntu." >&2
  exit 1
else
  echo "The lab suites will be skipped: they need root on Debian or Ubuntu."
fi

(($# > 0)) || set -- --parallel --jobs 2 'test/lab/*.test.ts' 'test/engine/*.test.ts' 'test/unit/*.test.ts'
node_modules/.bin/mocha ${CI:+--forbid-pending} "$@"
