import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { keptPage } from "../../cli/render/page";
import { readCurves } from "../../store/results/curves";
import { experimentOf } from "../../store/results/experiment";
import { scratch } from "../support/process";

const curvesOf = (text) => readCurves(`${scratch({ m: text })}/m`);

describe("the curves of a metrics.jsonl", () => {
  it("are its numbers, as Python and Windows write them", async () => {
    const text = [
      '\uFEFF{"step": 1, "epoch": 0, "loss": 2.5, "note": "a: NaN,"}',
      '{"step": 2, "loss": NaN, "eval": {"acc": 0.5}}',
      "",
      '{"step": 3, "loss": 1e-3, "lr": -Infinity}',
      '{"step": 4, "lo',
    ].join("\r\n");
    assert.deepEqual(await curvesOf(text), [
      {
        name: "loss",
        axis: "step",
        points: [
          [1, 2.5],
          [3, 0.001],
        ],
      },
      { name: "eval.acc", axis: "step", points: [[2, 0.5]] },
    ]);
  });

  it("are drawn by line without a step, and thinned out with both ends kept", async () => {
    const [{ axis, points }] = await curvesOf(Array.from({ length: 10_001 }, (_, i) => `{"y": ${i}}`).join("\n"));
    assert.deepEqual([axis, points[0], points.at(-1)], ["line", [1, 0], [10_001, 10_000]]);
    assert.ok(points.length >= 500 && points.length <= 1000, String(points.length));
  });
});

describe("a report from a run's results", () => {
  it("has its setbacks in order, follows no link, and keeps every name as text", async () => {
    const folder = scratch({
      "run.json": JSON.stringify({
        ...{ started_epoch: 1_800_000_000, recoveries: [{ epoch: 1_800_000_020, why: "<b>a fell silent" }] },
        ranks: [0, 1].map((rank) => ({ rank, host: "a", worker: "w-0", device: `nvidia:${rank}` })),
      }),
      "logs/rank-0.earlier": "0 0 143 halted 1800000041000000\n0 1 7 exited 1800000040000000\n",
      "a/w-0/<i>.pt": "123",
      "a/w-0/out/metrics.jsonl": '{"<script>": 1}',
      "elsewhere/metrics.jsonl": '{"hidden": 1}',
    });
    symlinkSync("../elsewhere", `${folder}/a/link`);
    const told = await experimentOf({
      id: "1",
      folder,
      manifest: { bin: "go", args: ["<u>"] },
      outcome: "failed",
    } as never);
    assert.deepEqual(
      [told.setbacks.map(({ why }) => why), told.outputs.map(({ path }) => path), told.curves.map(({ name }) => name)],
      [["<b>a fell silent", "rank 1 ended with status 7"], ["a/w-0/<i>.pt", "a/w-0/out/metrics.jsonl"], ["<script>"]],
    );
    const html = keptPage("s", told);
    assert.match(html, /a \(2 NVIDIA GPUs\)/);
    assert.doesNotMatch(html, /<(b>a|i>|u>|script)/);
  });
});
