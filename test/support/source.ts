import * as path from "node:path";
import { loadFile } from "../../config/load";
import { readSource } from "../../run/publish/source";
import { filesUnder, scratch, writeFiles } from "./process";

export const blank = (...names) => Object.fromEntries(names.map((name) => [name, ""]));

/** What a publish of this source takes. */
export function snapshot(folder, source, cache = scratch(), copy = scratch()) {
  writeFiles(folder, {
    "c.yaml": `available_node_types: {t: {compatible_ips: [a], local_devices: all}}\npublish: {source: "${source}", bin: b}`,
  });
  const model = loadFile(path.join(folder, "c.yaml"));
  const state = readSource(model, model.publish, cache, copy);
  return {
    ...state,
    cache,
    files: filesUnder(copy)
      .map((file) => path.relative(copy, file))
      .sort(),
  };
}
