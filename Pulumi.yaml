name: muster
description: One YAML file to a running compute cluster and a running experiment
runtime: nodejs
main: index.ts
