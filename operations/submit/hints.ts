// Why a run may not have found a file.
import * as fs from "node:fs";
import * as path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { runProgramSync } from "../../host/program";
import type { RunEntry } from "../../store/history/history";
import { runsMatching, titleOf } from "../../store/history/naming";
import { outcomeIn } from "../../store/results/kept-runs";
import { layersOf } from "../../store/results/layers";
import { readRunFile } from "../../store/run-json";
import { metadataIn } from "../../store/source/published";
import { selectFiles } from "../../store/source/select-files";

const MOST_SEARCHED = 200;

/** From the top of the source, where a program has given the whole path. */
function missingIn(lastLines: string): string[] {
  const named = lastLines
    .split("\n")
    .filter((line) => /no such file|not found|not exist|NotFound|can(no|')t (find|open)/i.test(line));
  const paths = named.flatMap((line) => line.replace(/\/[^'"]*?\/\.1\/tree\//g, " ").match(/[\w.=-][\w.=/-]*/g) ?? []);
  return paths.map((word) => path.normalize(word).replace(/[./]+$/, "")).filter((each) => !/^\.{0,2}(\/|$)/.test(each));
}

/** The latest run that has succeeded, and has written one of them. */
export function writtenEarlier(lastLines: string, runs: readonly RunEntry[], own: RunEntry): string[] {
  const missing = missingIn(lastLines).filter((each) => /[./]/.test(each) || lastLines.includes(`'${each}'`));
  const had = new Set([own.id, ...(own.folder ? (metadataIn(own.folder).inputs ?? []) : []).map(({ id }) => id)]);
  for (const run of missing.length > 0 ? runs.slice(-MOST_SEARCHED).reverse() : []) {
    if (!run.folder || had.has(run.id) || outcomeIn(run.folder) !== "succeeded") continue;
    const folders = layersOf(run.folder).filter(({ place }) => place === "working folder");
    const file = missing.find((each) => folders.some(({ folder }) => fs.existsSync(path.join(folder, each))));
    if (file === undefined) continue;
    const isNamed = run.name !== undefined && isDeepStrictEqual(runsMatching(runs, run.name), [run]);
    return [
      `Run ${titleOf(run)} wrote ${file}. To start with its outputs, pass --from ${isNamed ? run.name : run.number}.`,
    ];
  }
  return [];
}

/** A program that runs when it is typed here may count on a file that git ignores. */
export function unpublishedIn(lastLines: string, folder: string): string[] {
  const here = missingIn(lastLines).filter((each) => fs.existsSync(path.join(folder, each)));
  const { entries } =
    here.length > 0 ? selectFiles(folder, { except: [], kind: "repository" }) : { entries: new Map() };
  const firstLeftOut = (file: string): string | undefined =>
    file
      .split("/")
      .map((_, index, parts) => parts.slice(0, index + 1).join("/"))
      .find((part) => !entries.has(part.replace(/\/$/, "")));
  return [...new Set(here.flatMap((file) => firstLeftOut(file) ?? []))].map(
    (each) => `${each} is ignored, so it was not published. To send it, add this line to .musterignore: !/${each}`,
  );
}

const LAST_BYTES = 8000;

/** Of the rank that was the first to fail. */
export function lastLinesAtHome(folder: string): string {
  const failed = readRunFile(folder).exits.filter(({ exit_code, how }) => exit_code !== 0 && how === "exited");
  const [first] = failed.sort((a, b) => a.ended_epoch - b.ended_epoch);
  return runProgramSync("tail", ["-c", String(LAST_BYTES), path.join(folder, "logs", `rank-${first?.rank ?? 0}.log`)])
    .stdout;
}
