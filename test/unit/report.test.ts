import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { Writer } from "protobufjs";
import { keptPage } from "../../cli/render/page";
import { curvesIn } from "../../store/results/curves";
import { experimentOf } from "../../store/results/experiment";
import { scratch } from "../support/process";

function curvesAmong(files) {
  const folder = scratch(files);
  return curvesIn(Object.keys(files).map((name) => `${folder}/${name}`));
}
const curvesOf = (text) => curvesAmong({ "metrics.jsonl": text });
const pointsAmong = async (files) =>
  Object.fromEntries((await curvesAmong(files)).map(({ name, points }) => [name, points.join(" ")]));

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
        last: 0.001,
      },
      { name: "eval.acc", axis: "step", points: [[2, 0.5]], last: 0.5 },
      { name: "lr", axis: "step", points: [], last: NaN },
    ]);
  });

  it("are drawn by line without a step, and thinned out with both ends kept", async () => {
    const [{ axis, points }] = await curvesOf(Array.from({ length: 10_001 }, (_, i) => `{"y": ${i}}`).join("\n"));
    assert.deepEqual([axis, points[0], points.at(-1)], ["line", [1, 0], [10_001, 10_000]]);
    assert.ok(points.length >= 500 && points.length <= 1000, String(points.length));
  });
});

describe("the curves of a script that knows nothing of muster", () => {
  /** An event with one scalar, by the numbers of TensorBoard's fields. */
  function event(step, tag, value, asTensor = false) {
    const writer = Writer.create()
      .uint32(2 << 3)
      .int64(step)
      .uint32((5 << 3) | 2)
      .fork()
      .uint32((1 << 3) | 2)
      .fork()
      .uint32((1 << 3) | 2)
      .string(tag);
    if (asTensor)
      writer
        .uint32((8 << 3) | 2)
        .fork()
        .uint32(1 << 3)
        .int32(1)
        .uint32((4 << 3) | 2)
        .bytes(Buffer.from(Float32Array.of(value).buffer))
        .ldelim();
    else writer.uint32((2 << 3) | 5).float(value);
    const bytes = writer.ldelim().ldelim().finish();
    const head = Buffer.alloc(12);
    head.writeUInt32LE(bytes.length);
    return Buffer.concat([head, bytes, Buffer.alloc(4)]);
  }
  const losses = (...pairs) => Buffer.concat(pairs.map(([step, value]) => event(step, "loss", value)));

  it("come from TensorBoard's files, with a resumed run's steps in place of the lost ones", async () => {
    const files = {
      "logs/version_0/events.out.tfevents.1": losses([1, 0.1], [2, 9], [3, 9]),
      "logs/version_1/events.out.tfevents.2": losses([2, 2], [3, 3], [4, 4]).subarray(0, -6),
    };
    assert.deepEqual(await pointsAmong(files), { loss: "1,0.1 2,2 3,3" });
  });

  it("keep a series that a later one does not go on from, and join those whose folders have the time", async () => {
    const folds = {
      "logs/version_0/events.out.tfevents.1": losses([1, 5], [2, 4]),
      "logs/version_1/events.out.tfevents.2": losses([0, 3]),
    };
    assert.deepEqual(await pointsAmong(folds), { loss: "0,3", "loss (earlier 1)": "1,5 2,4" });
    for (const [one, two] of [
      ["runs/Dec30_23-59-01_node1", "runs/Dec31_00-10-22_node1"],
      ["outputs/2026-12-30/23-59-01", "outputs/2026-12-31/00-10-22"],
      ["logs/20261230-235901/train", "logs/20261231-001022/train"],
    ])
      assert.deepEqual(
        await pointsAmong({ [`${one}/tfevents`]: losses([1, 5]), [`${two}/tfevents`]: losses([2, 4]) }),
        {
          loss: "1,5 2,4",
        },
      );
  });

  it("are not doubled where Trainer has written both kinds of file", async () => {
    const files = {
      "tb/tfevents": Buffer.concat([event(1, "train/loss", 2), event(1, "eval/loss", 3)]),
      "trainer_state.json": JSON.stringify({ log_history: [{ step: 1, loss: 2, eval_loss: 3, own: 4 }] }),
    };
    assert.deepEqual(Object.keys(await pointsAmong(files)), ["train/loss", "eval/loss", "own"]);
  });

  it("end with a last line that names no step", async () => {
    assert.equal((await curvesOf('{"step": 1, "acc": 0.1}\n{"acc": 0.9}'))[0].last, 0.9);
  });

  it("keep one name in two folders apart", async () => {
    const files = {
      "tb/train/events.out.tfevents.1": event(1, "loss", 2, true),
      "tb/validation/events.out.tfevents.1": event(1, "loss", 3, true),
    };
    assert.deepEqual(await pointsAmong(files), { "train/loss": "1,2", "validation/loss": "1,3" });
  });

  it("come from Lightning's table, whose rows have gaps", async () => {
    const files = { "metrics.csv": 'epoch,step,train_loss,"val,acc"\r\n0,49,0.5,\r\n0,49,,1e-1\r\n1,99,nan,\r\n1,9' };
    assert.deepEqual(await pointsAmong(files), { train_loss: "49,0.5", "val,acc": "49,0.1" });
    assert.deepEqual(
      (await curvesAmong(files)).map(({ last }) => last),
      [NaN, 0.1],
    );
  });

  it("come from the last of Trainer's states", async () => {
    const state = (...steps) =>
      JSON.stringify({ log_history: steps.map((step) => ({ epoch: 0.5, step, loss: 1 / step })) });
    assert.deepEqual(
      await pointsAmong({
        "checkpoint-1/trainer_state.json": state(1),
        "checkpoint-2/trainer_state.json": state(1, 2),
      }),
      { loss: "1,1 2,0.5" },
    );
  });

  it("are none where a file of such a name holds something else", async () => {
    const junk = Buffer.alloc(5000, '\x07\0\0\0\0\0\0\0\xff"', "latin1");
    assert.deepEqual(
      await curvesAmong({ "a.tfevents": junk, "metrics.csv": junk, "trainer_state.json": junk, "metrics.jsonl": junk }),
      [],
    );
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
