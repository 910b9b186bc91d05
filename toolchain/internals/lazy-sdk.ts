// Preloaded into a compiled program. The SDK loads these at every start, which takes most of its time, and uses
// them only to serialize closures or to trace. Here each is loaded when something first reads from it.
import { createRequire, Module } from "node:module";
import * as path from "node:path";

const fromSdk = createRequire(require.resolve("@pulumi/pulumi"));

const TRACERS = [
  "resources",
  "sdk-trace-base",
  "sdk-trace-node",
  "exporter-zipkin",
  "instrumentation",
  "instrumentation-grpc",
];

const UNUSED = ["./typescript-shim", "@npmcli/arborist", ...TRACERS.map((each) => `@opentelemetry/${each}`)];

// muster's own program has no source maps and serializes no closure, so it needs no debugger either.
const isOurs = process.argv.includes(`--pwd=${path.resolve(__dirname, "../..")}`);
const UNUSED_BY_US = [
  "./automation",
  "./dynamic",
  "./provider",
  "./runtime/closure/v8",
  "./runtime/closure/v8Hooks",
  "source-map-support/register",
];
const WITHOUT_LOADING: Record<PropertyKey, unknown> = { __esModule: true, isInitializedAsync: () => Promise.resolve() };

for (const name of [...UNUSED, ...(isOurs ? UNUSED_BY_US : [])]) {
  const file = fromSdk.resolve(name);
  const standIn = Object.assign(new Module(file), { loaded: true });
  const real = (): Record<PropertyKey, unknown> => {
    if (require.cache[file] === standIn) require.cache[file] = undefined;
    return fromSdk(file) as Record<PropertyKey, unknown>;
  };
  standIn.exports = new Proxy({}, { get: (_, key) => WITHOUT_LOADING[key] ?? real()[key] });
  require.cache[file] = standIn;
}
