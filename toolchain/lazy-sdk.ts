// Preloaded into a compiled program. The SDK loads TypeScript and Arborist at every start, which takes half of its time, and uses
// them only to serialize closures. Here each is loaded when something first reads from it.
import { createRequire, Module } from "node:module";

const fromSdk = createRequire(require.resolve("@pulumi/pulumi"));

for (const name of ["./typescript-shim", "@npmcli/arborist"]) {
  const file = fromSdk.resolve(name);
  const standIn = Object.assign(new Module(file), { loaded: true });
  const real = (): Record<PropertyKey, unknown> => {
    if (require.cache[file] === standIn) require.cache[file] = undefined;
    return fromSdk(file) as Record<PropertyKey, unknown>;
  };
  standIn.exports = new Proxy({}, { get: (_, key) => key === "__esModule" || real()[key] });
  require.cache[file] = standIn;
}
