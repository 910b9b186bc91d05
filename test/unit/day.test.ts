import assert from "node:assert/strict";
import { readFileSync, symlinkSync } from "node:fs";
import fc from "fast-check";
import { spreadText } from "../../cli/render/runs-table";
import { loadText } from "../../config/load";
import { carryOutExport, planExport } from "../../operations/history/export";
import { runFileOf } from "../../operations/run-file";
import { atPoint, axesOf, gridPointsOf } from "../../plan/grid";
import { variablesIn } from "../../operations/submit/variables";
import { range } from "../../plan/collections";
import { overSeeds } from "../../plan/over-seeds";
import { spread } from "../../plan/spread";
import { assertName, runNamed, runsNamed } from "../../store/history/naming";
import { SEEDED } from "../support/files";
import { filesUnder, scratch } from "../support/process";

const ID = "0123456789abcdef".repeat(2);

describe("--gpus", () => {
  const taken = (count, offered) => Object.fromEntries(spread(count, new Map(Object.entries(offered))) ?? []);

  it("takes the first host that has them all, or else as few hosts as will do", () => {
    assert.deepEqual(taken(2, { a: [3], b: [0, 2], c: [0, 1, 2] }), { b: [0, 2] });
    assert.deepEqual(taken(4, { a: [3], b: [0, 2], c: [0, 1, 2] }), { a: [3], c: [0, 1, 2] });
    assert.deepEqual(taken(7, { a: [3], b: [0, 2], c: [0, 1, 2] }), {});
  });

  it("never takes a host more than it must", () => {
    const sizes = fc.array(fc.nat(8), { minLength: 1, maxLength: 6 });
    fc.assert(
      fc.property(sizes, fc.integer({ min: 1, max: 20 }), (free, count) => {
        const chosen = Object.values(
          taken(count, Object.fromEntries(free.map((size, host) => [`h${host}`, range(size)]))),
        );
        const largest = free.toSorted((a, b) => b - a);
        const least = largest.findIndex((_, at) => largest.slice(0, at + 1).reduce((a, b) => a + b) >= count) + 1;
        assert.deepEqual([chosen.length, chosen.flat().length], [least, least && count]);
      }),
      SEEDED,
    );
  });

  it("writes a file in which one process has no variable of torchrun's, unless it is torchrun", () => {
    const folder = scratch();
    const perOf = (command, options) =>
      loadText(
        runFileOf(folder, command, { python: false, hosts: ["a,b"], ...options }).textWith("."),
        `${folder}/c.yaml`,
      ).run.per;
    assert.deepEqual(
      [
        perOf(["python"], { gpus: 0 }),
        perOf(["python"], { gpus: 1 }),
        perOf(["python"], { gpus: 2 }),
        perOf(["torchrun", "t.py"], { gpus: 1 }),
      ],
      ["run", "run", undefined, "worker"],
    );
    assert.throws(() => perOf(["python"], { interactive: true }), /needs one host/);
  });
});

describe("--grid", () => {
  const commands = (grid, ...command) =>
    gridPointsOf(axesOf(grid, command)).map((point) => command.map((word) => atPoint(word, point)).join(" "));

  it("puts each combination in as text, and leaves other braces alone", () => {
    assert.deepEqual(commands(["a=1, $&", "m.n=[2,2],{a}"], "x={a}", "{m.n}", '{"k": 1}'), [
      'x=1 [2,2] {"k": 1}',
      'x=1 {a} {"k": 1}',
      'x=$& [2,2] {"k": 1}',
      'x=$& {a} {"k": 1}',
    ]);
  });

  it("refuses what would run the same thing twice, or another thing than was meant", () => {
    for (const [grid, command, why] of [
      [["lr=1,2"], ["--lr", "{LR}"], /has no \{lr\}/],
      [["lr=1,2"], ["{lr}", "--seed={seed}"], /no --grid gives seed/],
      [["lr=1,1"], ["{lr}"], /value 1 of lr twice/],
      [["lr=1", "lr=2"], ["{lr}"], /names lr twice/],
      [["lr=1,"], ["{lr}"], /write a name and its values/],
      [["a", "b", "c"].map((name) => `${name}=${range(22)}`), ["{a}{b}{c}"], /10648 points, and the limit/],
    ] as const)
      assert.throws(() => commands(grid, ...command), why);
  });

  it("gives the mean and the deviation over seeds, and hides no NaN", () => {
    const point = (lr, seed, loss) => ({ values: { lr, "trainer.seed": seed }, metrics: { loss } });
    const settings = overSeeds([point("a", "1", 1), point("b", "1", NaN), point("a", "2", 3), point("b", "2", 1)]);
    assert.deepEqual(
      settings.map(({ values, metrics }) => `${values.lr} ${spreadText(metrics.get("loss"), 2)}`),
      ["a 2 ± 1.4", "b NaN ± NaN"],
    );
  });
});

describe("-e and --env-file", () => {
  const read = (text, ...env) => variablesIn({ envFile: [`${scratch({ f: text })}/f`], env });

  it("read a file as people save it", () => {
    const text = '# keys\nexport A=1\n\nB = "two words" # why\nKEY="-----\nab+c\n-----"\nC=a=b\n';
    const forms = [text, `\ufeff${text}`, text.replaceAll("\n", "\r\n"), Buffer.from(`\ufeff${text}`, "utf16le")];
    for (const form of forms)
      assert.deepEqual(read(form, "A=${HOME}", "PATH"), {
        A: "${HOME}",
        B: "two words",
        KEY: "-----\nab+c\n-----",
        C: "a=b",
        PATH: process.env.PATH,
      });
  });

  it("refuse what would leave a variable out, and quote no value", () => {
    assert.throws(() => read("A=1\nTOKEN hunter22\n"), /^(?!.*hunter22).*f:2: this line sets no variable/s);
    assert.throws(() => read("", "NOT_EXPORTED_ANYWHERE"), /does not export/);
    assert.throws(() => read("", "hunter-22"), /^(?!.*hunter).*takes NAME=VALUE/s);
    assert.throws(() => read("CUDA_VISIBLE_DEVICES=0"), /Choose GPUs with --gpus/);
  });
});

describe("RUN", () => {
  const runs = [
    { number: 1, id: "2abc", name: "prep" },
    { number: 2, id: "12345678", name: "prep" },
    { number: 3, id: "beef", name: "grid", batch: 3 },
    { number: 4, id: "bee0", name: "grid", batch: 3 },
    { number: 5, id: "f00d", isPruned: true },
  ];

  it("is a number ahead of an id, the latest of a name, a grid, or a range", () => {
    const numbers = (typed) =>
      runsNamed(runs, typed)
        .map(({ number }) => number)
        .join();
    assert.deepEqual(["2", "2a", "1234", "prep", "grid", "latest", "2-9"].map(numbers), [
      "2",
      "1",
      "2",
      "2",
      "3,4",
      "4",
      "2,3,4",
    ]);
  });

  it("is refused where it could mean another run", () => {
    for (const [typed, why] of [
      ["12", /no run "12"/],
      ["bee", /More than one/],
      ["grid", /runs 3 to 4/],
      ["5", /pruned/],
      ["", /no run/],
    ] as const)
      assert.throws(() => runNamed(runs, typed), why);
    for (const name of ["7", "latest", "2-7", "a b"]) assert.throws(() => assertName(name), /--name cannot be/);
  });
});

describe("pull --to", () => {
  const ranks = ["a", "b"].map((host, rank) => ({ rank, host, worker: "w", device: "cpu" }));
  const results = () =>
    `${scratch({ [`${ID}/run.json`]: JSON.stringify({ ranks }), [`${ID}/a/w/out/m`]: "a", [`${ID}/b/w/out/m`]: "b", [`${ID}/b/w/out/n`]: "b", [`${ID}/b/w/data/x`]: "b" })}/${ID}`;

  it("takes the first worker's of two files, and writes through no link that a host has made", () => {
    const [run, to, elsewhere] = [results(), scratch({ "out/n": "b" }), scratch()];
    symlinkSync(elsewhere, `${run}/a/w/data`);
    const planned = planExport(run, to, []);
    carryOutExport(planned, to);
    assert.deepEqual(
      [planned.clashes, planned.alike, readFileSync(`${to}/out/m`, "utf8"), filesUnder(elsewhere)],
      [[], 1, "a", []],
    );
  });

  it("names the files that differ, among those that are asked for", () => {
    const to = scratch({ "out/m": "z", "data/x": "z" });
    assert.deepEqual(planExport(results(), to, ["out/"]).clashes, [`${to}/out/m`]);
  });
});
