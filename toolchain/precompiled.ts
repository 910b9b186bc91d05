// Runs a bundle from the bytecode that the build has kept, which halves its start. Node has this built in only from 22 on.
// V8 passes over bytecode of another Node's, and compiles the text as usual.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire, Module } from "node:module";
import * as path from "node:path";
import { Script } from "node:vm";

/** `stub` stands where the program would, with its bundle beside it. */
export function runBundle(stub: Pick<NodeJS.Module, "filename" | "exports">, keep = false): void {
  const filename = stub.filename.replace(/\.js$/, ".bundle.js");
  const bytecode = stub.filename.replace(/\.js$/, ".v8");
  const cachedData = !keep && existsSync(bytecode) ? readFileSync(bytecode) : undefined;
  const script = new Script(Module.wrap(readFileSync(filename, "utf8")), { filename, cachedData });
  // By then it also has the functions that loading has called.
  if (keep) process.on("exit", () => writeFileSync(bytecode, script.createCachedData()));
  const body = script.runInThisContext() as (...locals: unknown[]) => void;
  body(stub.exports, createRequire(stub.filename), stub, stub.filename, path.dirname(stub.filename));
}

// The build loads each program, and ends it before it has done anything.
if (require.main === module) {
  const filename = path.resolve(process.argv[2] ?? "");
  process.argv.splice(2, Infinity, "--version");
  try {
    runBundle({ filename, exports: {} }, true);
  } finally {
    process.exit(0);
  }
}
