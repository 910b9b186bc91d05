#!/usr/bin/env bash
# Makes a checkout runnable: installs the npm packages and compiles, each only when it is out of date.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! -e node_modules/.package-lock.json || package-lock.json -nt node_modules/.package-lock.json ]]; then
  echo "Installing npm packages"
  # The packages' install scripts only download Pulumi plugins, which muster does when it needs one.
  npm ci --ignore-scripts --include=dev --no-audit --no-fund --loglevel=error
fi

if [[ ! -e dist/.built || package-lock.json -nt dist/.built ]] ||
  [[ $(find ./*.ts cli components config daemon host operations plan run sources store toolchain \( -name '*.ts' -o -name build.sh \) -newer dist/.built) ]]; then
  rm -rf dist
  npm run --silent build
fi
