import { commandsIn } from "../../config/shell-syntax";
import type { Wish } from "./python-declaration";

/** What a command such as `uv run --extra cu128 python train.py` asks of its environment. */
export interface Asked extends Pick<Wish, "tool"> {
  /** For `uv sync`. */
  readonly options: readonly string[];
}

// shim/uv.sh knows these too, and syncs where a command asks for any that was not seen here.
const CHOOSES = /^--((no-)?extra|(no-|only-)?group|package)$/;
const CHOOSES_ALONE = /^--(all-(extras|groups|packages)|(no|only)-dev|no-default-groups|frozen|locked)$/;
const TAKES_VALUE = /^(-p|-w|--(python|with.*|env-file|index|default-index|index-url|extra-index-url))$/;
const TOOLS: Readonly<Record<string, Wish["tool"]>> = {
  uv: "uv",
  poetry: "poetry",
  conda: "conda",
  mamba: "conda",
  micromamba: "conda",
};

export function askedBy(line: string): Asked {
  for (const words of commandsIn(line)) {
    const [program = "", verb, ...rest] = words.slice(
      Math.max(
        0,
        words.findIndex((word) => !/^(exec|env|time|\w+=.*)$/.test(word)),
      ),
    );
    const tool = Object.hasOwn(TOOLS, program) && (verb === "run" || verb === "activate") ? TOOLS[program] : undefined;
    if (tool) return { tool, ...(tool === "uv" ? optionsOfUv(rest) : { options: [] }) };
  }
  return { options: [] };
}

function optionsOfUv(typed: readonly string[]): Omit<Asked, "tool"> {
  const options: string[] = [];
  for (const words = [...typed]; words[0]?.startsWith("-") && words[0] !== "-m";) {
    const [name = "", ...joined] = String(words.shift()).split("=");
    const value =
      joined.length > 0 ? joined.join("=") : CHOOSES.test(name) || TAKES_VALUE.test(name) ? words.shift() : undefined;
    // What only the host can fill in is left to the shim.
    if (value?.includes("$")) continue;
    if (CHOOSES_ALONE.test(name)) options.push(name);
    else if (/^(-p|--python)$/.test(name) || CHOOSES.test(name)) options.push(name, value ?? "");
  }
  return { options };
}
