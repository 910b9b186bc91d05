// Preloaded into a compiled program. The SDK loads these at every start, which takes most of its time, and uses
// them only to serialize closures or to trace. Here each is loaded when something first reads from it.
import { createRequire, Module } from "node:module";

const fromSdk = createRequire(require.resolve("@pulumi/pulumi"));

const TRACERS = [
  "resources",
  "sdk-trace-base",
  "sdk-trace-node",
  "exporter-zipkin",
  "instrumentation",
  "instrumentation-grpc",
];

for (const name of ["./typescript-shim", "@npmcli/arborist", ...TRACERS.map((each) => `@opentelemetry/${each}`)]) {
  const file = fromSdk.resolve(name);
  const standIn = Object.assign(new Module(file), { loaded: true });
  const real = (): Record<PropertyKey, unknown> => {
    if (require.cache[file] === standIn) require.cache[file] = undefined;
    return fromSdk(file) as Record<PropertyKey, unknown>;
  };
  standIn.exports = new Proxy({}, { get: (_, key) => key === "__esModule" || real()[key] });
  require.cache[file] = standIn;
}
