import * as pulumi from "@pulumi/pulumi";

/** For muster's own program, where they would all point into muster. */
export function dropStackTraces(): void {
  // The SDK takes one for every input of every resource, and looks each frame up in source maps. Compiled, there are none.
  if (__filename.endsWith(".js")) Object.assign(Error, { prepareStackTrace: undefined });
  // It also stores one with each resource, and the whole state is rewritten at each step.
  Object.assign(pulumi.Resource, { stackTrace: () => [] });
}
