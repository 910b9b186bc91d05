#!/usr/bin/env bash
# `npm run test:long`: the lab's seeded tests once more, with more rounds and cases than CI has time for. SEED chooses other ones.
set -euo pipefail
cd "$(dirname "$0")/.."

seed=${SEED:-1}
export MUSTER_TEST_LONG=1 LOSS_SEED=$seed FAULT_SEED=$seed CROWD_SEED=$seed
export LOSS_ROUNDS=${LOSS_ROUNDS:-30} FAULT_WALKS=${FAULT_WALKS:-4} CROWD_JOBS=${CROWD_JOBS:-30} HOSTILE_ROUNDS=${HOSTILE_ROUNDS:-10}
mapfile -t files < <(grep -lE 'IS_LONG|inLong|(LOSS|HOSTILE)_ROUNDS|CROWD_JOBS' test/lab/*.test.ts)
npm run test:lab -- --parallel --jobs 3 "${files[@]}"
