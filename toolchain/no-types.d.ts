// See tsconfig.build.json.
export {};
