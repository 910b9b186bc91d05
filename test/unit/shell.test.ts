import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { assignments } from "../../host/shell";
import { SEEDED } from "../support/files";

describe("quoting", () => {
  it("carries any text through settings nested in settings", () => {
    const piece = fc.constantFrom(
      "'",
      '"',
      "\\",
      "\n",
      " ",
      "$(false)",
      "`",
      "~",
      "=~",
      "*",
      "-",
      "!",
      "#",
      "é",
      "😀",
      "\u0001",
      "\u007f",
      "{a,b}",
      "[0]=",
    );
    const values = fc.sample(
      fc.array(piece, { maxLength: 6 }).map((pieces) => pieces.join("")),
      { ...SEEDED, numRuns: 1000 },
    );
    const input = `${assignments({ outer: assignments({ inner: [assignments({ values })] }) })}
      eval "$outer"; eval "$(printf 'again=%q' "\${inner[0]}")"; eval "$again"; printf '%s\\0' "\${values[@]}"`;
    assert.deepEqual(execFileSync("bash", ["-s"], { input, encoding: "utf8" }).split("\0").slice(0, -1), values);
  });
});
