#!/usr/bin/env bash
# `npm run build`: compiles the source into dist.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -f dist/.built
tsc --project tsconfig.build.json

# An up starts these programs one after another, and each loads in about half the time from a single file.
# The Pulumi program shares its SDK with the runner that loads it, so that stays outside.
bundle=(esbuild --bundle --platform=node --target=node20 --outbase=. --outdir=dist '--entry-names=[dir]/[name].bundle' --log-level=error)
programs=(cli/main step toolchain/command-provider toolchain/language-host)
"${bundle[@]}" "${programs[@]/%/.ts}"
"${bundle[@]}" '--external:@pulumi/*' index.ts
for program in "${programs[@]}" index; do
  [[ $program == */* ]] && up=.. || up=.
  echo "require('$up/toolchain/precompiled').runBundle(module);" >"dist/$program.js"
  # V8 takes bytecode only under the flags that it was made with, and the whole SDK would set one.
  node --require ./dist/toolchain/internals/lazy-sdk.js dist/toolchain/precompiled.js "dist/$program.js" "--pwd=$(pwd -P)/dist" >/dev/null
done
touch dist/.built
