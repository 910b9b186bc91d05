import assert from "node:assert/strict";
import { Folder } from "../support/whole";

const MB = 5 << 20;
const pair = { "model.pt": MB, "optimizer.pt": 2 * MB };
const model = { "model.pt": MB };
const optimizer = { "optimizer.pt": 2 * MB };
const shards = (step, ...ranks) => Object.fromEntries(ranks.map((rank) => [`step-${step}/shard-${rank}.pt`, MB]));
const inFolder = (folder, ...names) => Object.fromEntries(names.map((name) => [`${folder}/${name}`, MB]));
const trainer = (step) =>
  inFolder(`checkpoint-${step}`, "model.safetensors", "training_args.bin", "optimizer.pt", "trainer_state.json");
const saved = (...saves) => saves.reduce((folder, files) => folder.write(files).live(), new Folder());

describe("a checkpoint folder", () => {
  const whole: Record<string, () => Folder> = {
    "after its first save": () => saved(pair),
    "after a second like it": () => saved(pair, pair),
    "once a save that paused has gone on": () =>
      saved(pair)
        .write({ "model.pt": MB })
        .live(30)
        .write({ "optimizer.pt": 2 * MB })
        .live(),
    "with settings that were written before the first save": () => saved({ "config.json": "{}" }, pair, pair),
    "with settings that were written just ahead of it": () => saved({ "config.json": "{}", ...pair }, pair),
    "with a shard of text that was caught as it grew": () =>
      saved({ "1/s-0": "ab", "1/s-1": "ab" })
        .write({ "2/s-0": "ab", "2/s-1": "a" })
        .judge("running")
        .append("2/s-1", "b")
        .live(),
    "once a file has been left out of two saves": () => saved({ ...model, "ema.pt": MB }, model, model),
    "without a best model, which came with the save before": () => saved({ ...pair, "best.pt": MB }, pair),
    "once a save has ended that showed a file to be no part of it": () =>
      saved({ "ema.pt": MB, ...pair }, model, optimizer, model, optimizer),
    "with drafts that rest before their renames": () =>
      [1, 2, 3].reduce((folder) => folder.write({ "m.tmp": MB }).live().rename("m.tmp", "m.pt").live(12), new Folder()),
    "with small saves once a large download has gone": () =>
      saved({ "base.bin": 100 * MB })
        .remove("base")
        .write(model)
        .live(),
    "with a best save that came later than the first": () =>
      saved({ "last.pt": MB }, { "last.pt": MB }, { "last.pt": MB, "best.pt": MB }, { "last.pt": MB }),
    "with several saves between two looks": () => saved({ "step-1.pt": MB, "step-2.pt": MB }, { "step-3.pt": MB }),
    "with scores in the names": () =>
      saved({ "epoch=0-loss=0.91.ckpt": MB }).remove("epoch=0").write({ "epoch=1-loss=0.5.ckpt": MB }).live(),
    "when a new epoch counts its batches anew": () =>
      saved({ "e2-b100.pt": MB }, { "e2-b200.pt": MB }, { "e3-b100.pt": MB }),
    "with every shard, after a pruning": () =>
      saved(shards(1, 0, 1), shards(2, 0, 1))
        .remove("step-1")
        .live(),
    "when the program has gone on with fewer shards": () => saved(shards(1, 0, 1), shards(2, 0), shards(3, 0)),
    "beside a log that stays open": () =>
      new Folder().begin({ "log.txt": "a\n" }).live().write(pair).append("log.txt", "b\n").live(),
    "beside a log that has just grown": () =>
      saved({ ...pair, "log.txt": "a\n" })
        .append("log.txt", "b\n")
        .live()
        .write(pair)
        .live()
        .append("log.txt", "c\n")
        .judge("running"),
    "beside a binary log": () =>
      new Folder().begin({ "run.wandb": 100 }).live().write(pair).live().write({ "run.wandb": 200 }).judge("running"),
    "beside TensorBoard's file": () => saved(pair).begin({ "runs/events.out.tfevents.1": 100 }).judge("running"),
    "with a smaller save that the program has outlived": () =>
      saved(pair)
        .write({ ...pair, "model.pt": MB - 1 })
        .live(11),
    "with a smaller save that came by a rename, and a crash": () =>
      saved({ "a.npz": MB })
        .replace({ "a.npz": MB - 9 })
        .judge("killed"),
    "with a shorter number in a small text, and a crash": () =>
      saved({ "state.json": "[0.125]" }).write({ "state.json": "[0.25]" }).judge("killed"),
    "with a save of the usual size just before a crash": () => saved(pair).begin(pair).judge("killed"),
    "with a slightly smaller save on TERM": () =>
      saved({ "a.npz": MB })
        .write({ "a.npz": MB - 9 })
        .judge("stopped"),
    "with a larger save on TERM": () =>
      saved({ "a.pt": MB })
        .begin({ "a.pt": 1 })
        .live()
        .write({ "a.pt": MB + 9 })
        .close("a.pt")
        .judge("stopped"),
    "whatever a program that has succeeded has left": () => saved(pair).write({ "model.pt": 1 }).judge("succeeded"),
    "with Trainer's mark, though the save is smaller": () =>
      saved(trainer(10))
        .write({ ...trainer(20), "checkpoint-20/optimizer.pt": 9 })
        .judge("killed"),
    "where the program never writes the mark": () =>
      saved(...[1, 2].map((step) => inFolder(`global_step${step}`, "mp_rank_00_model_states.pt"))),
    "with Orbax's random names": () =>
      saved(inFolder("1", "_CHECKPOINT_METADATA", "d/xyz", "d/q"), inFolder("2", "_CHECKPOINT_METADATA", "d/uvw")),
    "after a resume and a whole save": () => saved(pair).resume().write(pair).live(),
  };
  for (const [name, make] of Object.entries(whole))
    it(`is whole ${name}`, () => {
      const { verdict, reason } = make();
      assert.deepEqual([verdict, reason], ["whole", ""]);
    });

  const unfinished: [RegExp, () => Folder][] = [
    [/^model.pt has been written, and optimizer.pt has not/, () => saved(pair).write({ "model.pt": MB }).live(30)],
    [/optimizer.pt has not/, () => saved(pair, pair).write({ "model.pt": MB }).judge("stopped")],
    [/optimizer.pt has not/, () => saved({ "model.pt": MB }, { "optimizer.pt": MB }, { "model.pt": MB })],
    [/optimizer.pt has not/, () => saved(pair).resume().write({ "model.pt": MB }).live()],
    [/optimizer.pt has not/, () => saved(pair).pass(30).write(pair).pass(30).write({ "model.pt": MB }).live()],
    [
      /optimizer.pt has not/,
      () =>
        saved({ "m.json": "1" }, { "m.json": "2" }, { ...pair, "m.json": "3" }, { "m.json": "4" }, { "model.pt": MB }),
    ],
    [/optim-100.pt has not/, () => saved({ "model-100.pt": MB, "optim-100.pt": MB }, { "model-200.pt": MB })],
    [/optimizer.pt has not/, () => saved({ "ema.pt": MB, ...pair }, model, optimizer, model)],
    [/model.pt has not/, () => saved(model, optimizer, optimizer)],
    [
      /has not/,
      () =>
        [0, 1, 2]
          .reduce((folder, epoch) => folder.write(inFolder(`epoch_${epoch}`, "m", "o")).live(), new Folder(8))
          .write({ "epoch_3/m": MB })
          .live(),
    ],
    [/has 1 of the 2 files/, () => saved(inFolder("s", "100-01-of-02", "100-02-of-02"), inFolder("s", "200-01-of-02"))],
    [
      /has been removed/,
      () => saved(inFolder("c-10", "m"), inFolder("c-20", "m")).remove("c-").write({ "note.txt": "x" }).live(),
    ],
    [/has not/, () => saved({ "c-10/m": MB }, { "c-10/o": MB }).remove("c-").live().write({ "c-20/m": MB }).live()],
    [/shard-1 has not/, () => saved({ "shard-0": MB, "shard-1": MB }, { "shard-0": MB })],
    [/has 1 of the 2 files/, () => saved(shards(1, 0, 1), shards(2, 1))],
    [/has 1 of the 2 files/, () => saved(shards(1, 0), shards(1, 1), shards(2, 1))],
    [/has 1 of the 2 files/, () => saved({ ...shards(10, 0, 1), ...shards(20, 0) })],
    [/has 1 of the 2 files/, () => saved({ "rank0/step-5.pt": MB, "rank1/step-5.pt": MB }, { "rank1/step-6.pt": MB })],
    [
      /has 1 of the 2 files/,
      () =>
        saved(shards(5, 0, 1))
          .remove("step-5")
          .write(shards(6, 0))
          .live(),
    ],
    [
      /smaller than the one before/,
      () =>
        saved({ "a.pt": MB })
          .write({ "a.pt": MB - 64 })
          .live(5)
          .judge("killed"),
    ],
    [/smaller than the one before/, () => saved({ "a.pt": MB }).write({ "a.pt": 900 }).judge("stopped")],
    [
      /smaller than the one before/,
      () =>
        saved({ "a.pt": MB })
          .begin({ "a.pt": 9 })
          .judge("running")
          .write({ "a.pt": MB - 9 })
          .close("a.pt")
          .judge("stopped"),
    ],
    [/is open for writing/, () => saved(pair).begin({ "model.pt": MB }).live(60)],
    [
      /was being written/,
      () => saved({ "temp_0.7/m.pkl": "good" }).begin({ "temp_0.7/m.pkl": "half" }).live().judge("killed"),
    ],
    [/was being written/, () => new Folder().write({ "model.pt": MB }).begin({ "optimizer.pt": 9 }).judge("killed")],
    [/is cut short/, () => new Folder().write({ "a.pt": MB }).cutShort("a.pt").live(60)],
    [/model.pt has been removed/, () => saved({ "model.pt": MB }).remove("model").live(60)],
    [/checkpoint-20 is empty/, () => saved(trainer(10)).mkdir("checkpoint-20").live()],
    [
      /checkpoint-10 has no trainer_state.json/,
      () => saved(inFolder("checkpoint-10", "model.safetensors", "training_args.bin")),
    ],
    [/step-1 has no .metadata/, () => saved(inFolder("step-1", "__0_0.distcp", "__1_0.distcp"))],
    [
      /last has no .metadata/,
      () => saved(inFolder("last", "__0_0.distcp", ".metadata"), inFolder("last", "__0_0.distcp")),
    ],
    [
      /global_step2 has no latest/,
      () =>
        saved(
          { ...inFolder("global_step1", "mp_rank_00_model_states.pt"), latest: "1" },
          inFolder("global_step2", "mp_rank_00_model_states.pt"),
        ),
    ],
    [
      /1.orbax-checkpoint-tmp is not committed/,
      () => saved(inFolder("1.orbax-checkpoint-tmp", "_CHECKPOINT_METADATA", "d/a")),
    ],
  ];
  unfinished.forEach(([why, make], row) =>
    it(`is not whole in row ${row}, as ${why.source}`, () => {
      const { verdict, reason } = make();
      assert.notEqual(verdict, "whole");
      assert.match(reason, why);
    }),
  );

  it("loses only the unfinished save at a restart, where that has harmed no other", () => {
    assert.deepEqual(saved(shards(1, 0, 1), shards(2, 0)).settle(), Object.keys(shards(1, 0, 1)));
    assert.deepEqual(
      new Folder().write({ ...shards(8, 0, 1), ...shards(9, 0) }).settle(),
      Object.keys(shards(8, 0, 1)),
    );
    assert.deepEqual(saved({ "m-1": MB, "o-1": MB }).write({ "m-2": MB }).begin({ "o-2": 9 }).settle(), ["m-1", "o-1"]);
    const half = inFolder("checkpoint-20", "model.safetensors", "training_args.bin");
    assert.deepEqual(saved(trainer(10), half).settle(), Object.keys(trainer(10)).sort());
    assert.deepEqual(saved({ a: MB }).replace({ a: MB }).begin({ draft: 9 }).settle(), ["a"]);
    assert.equal(saved(pair, { "model.pt": MB }).settle(), "goes back");
    assert.equal(
      saved(shards(1, 0, 1))
        .remove("step-1")
        .write(shards(2, 0))
        .settle(),
      "goes back",
    );
  });

  it("doubts a save of a new shape for a while, and takes what follows a pause for the rest of it", () => {
    const rows: [Folder, number, boolean][] = [
      [saved(model), 1, true],
      [saved(model).live(11), 1, false],
      [saved(model).live(60).write(optimizer).live(), 1, true],
      [saved(model, optimizer, pair), 3, false],
      [saved({ "m.json": "1" }, { "m.json": "2" }, model), 2, true],
      [saved(pair).resume(), 1, false],
      [saved(trainer(10)), 1, false],
      [saved(inFolder("1", "_CHECKPOINT_METADATA", "d/xyz")), 1, false],
      [saved(..."ghijklmnop".split("").map((name) => ({ [name]: MB }))), 10, true],
    ];
    rows.forEach(([folder, began, mayGoOn], row) =>
      assert.deepEqual(folder.latestSave, { began, mayGoOn }, `row ${row}`),
    );
  });

  it("counts no log and no small file as a save", () => {
    const folder = saved({ "m.json": "1" }, { "m.json": "2" }, pair);
    const before = folder.saves;
    folder.write({ "m.json": "3" }).begin({ log: "a\n" }).live().append("log", "b\n").live();
    assert.deepEqual([folder.saves, folder.write(pair).live().saves], [before, before + 1]);
  });
});
