#!/usr/bin/env bash
# `npm run build`: compiles the source into dist.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -f dist/.built
tsc --project tsconfig.build.json

# An up starts these programs one after another, and each loads in about half the time from a single file.
# The Pulumi program shares its SDK with the runner that loads it, so that stays outside.
bundle=(esbuild --bundle --platform=node --target=node20 --outbase=. --outdir=dist --log-level=error)
"${bundle[@]}" cli/main.ts controller/step.ts toolchain/command-provider.ts toolchain/language-host.ts
"${bundle[@]}" '--external:@pulumi/*' index.ts
touch dist/.built
