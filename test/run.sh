#!/usr/bin/env bash
# `npm test`: the suites that need only this machine. Arguments go to mocha in their place.
set -euo pipefail
cd "$(dirname "$0")/.."

settings=$(bin/muster env)
eval "$settings"
# With only the basic tools in reach, nothing that happens to be installed here can hide a need.
bare=$(mktemp -d)
trap 'rm -rf "$bare"' EXIT
bash test/bare-path.sh "$bare" pulumi pulumi-language-nodejs pulumi-resource-command

# No test goes beyond this machine, and reading these takes most of the time that each Node process needs to start.
unset NODE_EXTRA_CA_CERTS

# The suites spend much of their time waiting, so there are more of them at once than cores.
(($# > 0)) || set -- --parallel --jobs 3 'test/engine/*.test.ts' 'test/unit/*.test.ts'
PATH=$bare node_modules/.bin/mocha --forbid-pending "$@"
