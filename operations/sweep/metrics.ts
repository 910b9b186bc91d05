import * as fs from "node:fs";
import * as path from "node:path";
import * as yaml from "yaml";
import { slug } from "../../plan/names";
import { hasDamagedRunFile, readRunFile } from "../../store/run-json";

const LARGEST = 1 << 20;

// Python's json module writes these, which JSON itself does not have.
const NOT_FINITE = /^(NaN|-?Infinity)$/;

/** The numbers in a run's collected file. It is looked for rank by rank, in the working folder and in MUSTER_OUTPUT_DIR. */
export function readMetrics(results: string, name: string): { metrics?: Record<string, number>; doubt?: string } {
  if (hasDamagedRunFile(results)) return { doubt: `run.json is damaged in ${results}` };
  const file = readRunFile(results)
    .ranks.flatMap(({ host, worker }) => [worker, "output"].map((place) => path.join(results, slug(host), place, name)))
    .find((each) => fs.statSync(each, { throwIfNoEntry: false })?.isFile());
  if (!file) return { doubt: `no rank wrote ${name}` };
  const document =
    fs.statSync(file).size <= LARGEST && yaml.parseDocument(fs.readFileSync(file, "utf8"), { uniqueKeys: false });
  if (!document || document.errors.length > 0 || !yaml.isMap(document.contents))
    return { doubt: `${file} is not one JSON object of at most 1 MiB` };
  return { metrics: Object.fromEntries(numbersIn(document.contents, "")) };
}

/** One in an inner object is named by its path, as in `eval.loss`. */
function numbersIn({ items }: yaml.YAMLMap, prefix: string): (readonly [string, number])[] {
  return items.flatMap(({ key, value }) => {
    const name = `${prefix}${String(key).replace(/\p{Cc}/gu, " ")}`;
    if (yaml.isMap(value)) return numbersIn(value, `${name}.`);
    const given = yaml.isScalar(value) ? value.value : undefined;
    const isNumber = typeof given === "number" || (typeof given === "string" && NOT_FINITE.test(given));
    return isNumber ? [[name, Number(given)] as const] : [];
  });
}
