#!/usr/bin/env bash
# A script that calls torchrun, with no word of hosts or ranks:
#   muster run -H gpu1,gpu2 -- bash train.sh
set -euo pipefail
torchrun train.py "$@"
