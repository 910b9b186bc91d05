import { checkpoint } from "./checkpoint";
import { day } from "./day";
import { edit } from "./edit";
import { floods, offline, scale } from "./limits";
import { move } from "./move";
import { peers } from "./peers";
import { queue } from "./queue";
import { ray } from "./ray";
import { recovery } from "./recovery";
import { results } from "./results";
import { routed } from "./routed";
import { slurm } from "./slurm";

const PARTS: Record<string, () => Promise<void>> = {
  peers,
  ray,
  scale,
  floods,
  offline,
  routed,
  results,
  edit,
  day,
  recovery,
  checkpoint,
  queue,
  slurm,
  move,
};

void (async () => {
  const named = process.argv.slice(2);
  if (named.some((name) => !(name in PARTS))) throw new Error(`The parts are ${Object.keys(PARTS).join(", ")}.`);
  for (const name of named.length > 0 ? named : Object.keys(PARTS)) await PARTS[name]();
})();
