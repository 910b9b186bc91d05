import * as path from "node:path";
import { UserError } from "../../config/user-error";
import { call } from "../../host/call";
import { upload } from "../../host/connections";
import { succeeded } from "../../host/program";
import { isHere, type Site } from "../../host/site";
import { slug } from "../../plan/names";
import { outcomeIn } from "../../store/results/kept-runs";
import { layersOf, type Layer } from "../../store/results/layers";
import { hasRunFile } from "../../store/run-json";
import { metadataIn, type Input } from "../../store/source/published";
import { StepProgress } from "../hosts/progress";

/** Brings the host's copies of a published tree's inputs up to date. The result is `inputs`, as inputs.sh takes it. */
export async function sendInputs(site: Site, tree: string, progress?: StepProgress): Promise<string[]> {
  const { inputs: all = [], cwd = "." } = metadataIn(tree);
  const inputs = all.filter(({ going }) => !going);
  const layers = inputs.flatMap(layersToSend);
  const pruned = inputs.find(({ folder }) => !hasRunFile(folder));
  if (pruned) throw new UserError(`The results of run ${pruned.number} are gone from ${pruned.folder}.`);
  const away = inputs.find(({ folder }) => outcomeIn(folder) === "started");
  if (away)
    throw new UserError(
      `The outputs of run ${away.number} have yet to come home. First run: muster wait --run ${away.number}`,
    );
  if (layers.length === 0) return [];
  progress?.phase("copying the inputs");
  const words = layers.flatMap(({ key, input, host, worker, place, isPartial }) => {
    const store = place !== "output" ? worker : host === site.name ? ".output" : "";
    // This machine has its own copy among the results.
    const isWanted = isPartial || (!isHere(site) && typeof place !== "number");
    return [key, input.id, isWanted ? store : "", pathOf(place, metadataIn(input.folder).cwd ?? ".")];
  });
  const held = succeeded(await call(site, "expect_inputs", { layers: words })).records.all("has");
  for (const { key, folder, input, host, isPartial } of layers) {
    if (isPartial && held.includes(key)) continue;
    if (isPartial)
      throw new UserError(
        `Run ${input.number} wrote more than was copied home, and ${site.name} does not have the rest where it was written. See ${path.join(input.folder, `KEPT-ON-${slug(host)}`)}${site.name === host ? "" : `, and run this on ${host}`}.`,
      );
    const onPercent = (percent: string): void => progress?.detail(`(${percent}%)`);
    const to = `${site.folder}/inputs/${key}`;
    const { status, stderr } = await upload(site, {
      from: folder,
      to,
      isMirror: true,
      options: ["-rlpt", "--force"],
      onPercent,
    });
    if (status !== 0)
      throw new UserError(`${stderr}\nThe outputs of run ${input.number} could not be copied to ${site.name}.`.trim());
  }
  return layers.flatMap(({ key, place }) => [key, pathOf(place, cwd)]);
}

/** As many as `deep_tree` in tree.sh has. */
const LEVELS_ABOVE = 8;

/** Of a worker whose folder has not all come home, one layer has all that it wrote in, around and above the source. */
function layersToSend(input: Input): (Layer & { input: Input })[] {
  return layersOf(input.folder)
    .flatMap((layer) => {
      if (!layer.isPartial || layer.place === "output") return layer;
      return layer.place === "working folder" ? { ...layer, key: `${layer.key}-all`, place: LEVELS_ABOVE } : [];
    })
    .map((layer) => ({ ...layer, input }))
    .toReversed();
}

/** From the top of the tree. */
function pathOf(place: Layer["place"], cwd: string): string {
  return typeof place === "number" ? `./${"../".repeat(place)}` : place === "output" ? "" : cwd;
}
