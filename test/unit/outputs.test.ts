import assert from "node:assert/strict";
import * as fs from "node:fs";
import { surveyOutputs } from "../../run/outputs/collect";
import { describeDiscards } from "../../run/outputs/copy-plan";
import { load, problemsOf } from "../support/files";
import { contentsOf, namesIn } from "../support/results";
import { collected, Desk, fileWith, Host } from "../support/stores";

describe("with no run.collect", () => {
  it("copies what the ranks created or changed", async () => {
    const { names, desk } = await collected(
      {},
      `put model.pt .hidden a/b/c $OUT/c.pt
       touch -r data/set /tmp/date.$$; echo DATA >data/set; touch -r /tmp/date.$$ data/set; rm /tmp/date.$$; mkfifo pipe`,
    );
    assert.deepEqual(names, ["output/c.pt", "w-0/.hidden", "w-0/a/b/c", "w-0/data/set", "w-0/model.pt"]);
    assert.deepEqual(namesIn(`${desk.results}/a1/logs`), ["rank-0.exit", "rank-0.log"]);
  });

  it("makes each link into the run's folders lead to a copy, and leaves the others", async () => {
    const { files } = await collected(
      {},
      `put best .cache/blob $OUT/o; ln -s $PWD/best absolute; ln -s absolute chain; ln -s $OUT/o out; ln -s data dir
       ln -s .cache/blob cached; ln -s ${"../".repeat(12)}output/o climbing; ln -s /etc far; ln -s loop loop`,
    );
    const links = {
      absolute: "best",
      chain: "absolute",
      out: "../output/o",
      climbing: "../output/o",
      dir: "data",
      far: "/etc",
      loop: "loop",
    };
    for (const [name, target] of Object.entries(links)) assert.equal(files[`w-0/${name}`], `-> ${target}`);
    assert.deepEqual([files["w-0/data/set"], files["w-0/.cache/blob"]], ["data", "blob"]);
  });
});

describe("a pattern", () => {
  const WRITES = `put top.pt sub/deep.pt sub/er/est.pt a.bin b.bin c.bin .dot.pt 'sweep[lr=0.1]/m' 'x{1,2}/m' 'plot(1).png' '!no' '#1' é/ü.txt
    put $OUT/final/w $OUT/other final/w best/model best/more; ln -s best latest; ln -s $PWD/a.bin last`;
  const CASES = {
    "*.pt": ["w-0/.dot.pt", "w-0/top.pt"],
    "**/*.pt": ["w-0/.dot.pt", "w-0/sub/deep.pt", "w-0/sub/er/est.pt", "w-0/top.pt"],
    "sub/**": ["w-0/sub/deep.pt", "w-0/sub/er/est.pt"],
    "./sub/er/": ["w-0/sub/er/est.pt"],
    "{a,b}.bin": ["w-0/a.bin", "w-0/b.bin"],
    "[!a].bi?": ["w-0/b.bin", "w-0/c.bin"],
    "sweep[lr=0.1]/": ["w-0/sweep[lr=0.1]/m"],
    "sweep\\[lr=0.1\\]/*": ["w-0/sweep[lr=0.1]/m"],
    "x{1,2}": ["w-0/x{1,2}/m"],
    "*(1).png": ["w-0/plot(1).png"],
    "!no": ["w-0/!no"],
    "#*": ["w-0/#1"],
    "?/?.txt": [Buffer.from("w-0/é/ü.txt").toString("latin1")],
    final: ["output/final/w", "w-0/final/w"],
    "$MUSTER_OUTPUT_DIR/final": ["output/final/w"],
    "${MUSTER_OUTPUT_DIR}": ["output/final/w", "output/other"],
    "latest/model": ["w-0/best/model", "w-0/latest"],
    latest: ["w-0/best/model", "w-0/best/more", "w-0/latest"],
    last: ["w-0/a.bin", "w-0/last"],
    "train.py": ["w-0/train.py"],
  };
  for (const [pattern, expected] of Object.entries(CASES))
    it(`such as ${pattern} copies what it names`, async () => {
      const { names, desk } = await collected({ collect: [pattern] }, WRITES);
      assert.deepEqual([names, desk.notes()], [expected, ""]);
    });

  it("that matches on one host is enough, and one that matches on none has everything copied", async () => {
    for (const [pattern, expected] of Object.entries({ "model.pt": [], "modle.pt": ["w-0/junk"] })) {
      const [first, second] = await Promise.all(["h", "g"].map((name) => new Host(name).claim({ collect: [pattern] })));
      const desk = await new Desk().collect([
        await first.run("a1", "put model.pt"),
        await second.run("a1", "put junk"),
      ]);
      await desk.collect([second]);
      assert.deepEqual(namesIn(`${desk.results}/a1/g`), expected);
      assert.equal(/"modle.pt" matched nothing on any host/.test(desk.notes()), expected.length > 0);
    }
  });

  it("of then still counts, and one that came with later code need not match", async () => {
    const host = await (await new Host().claim({ collect: ["ckpt/"] })).run("a1", "put ckpt/1 junk");
    await (await host.claim({ collect: ["checkpoints/"] })).run("b2", "put checkpoints/2 ckpt/no");
    const desk = await new Desk().collect([host]);
    assert.deepEqual(
      ["a1", "b2"].map((id) => [namesIn(`${desk.results}/${id}/h`), desk.notes(id)]),
      [
        [["w-0/ckpt/1"], ""],
        [["w-0/checkpoints/2"], ""],
      ],
    );
  });

  it("that leaves files out has them counted, with the largest named, less those that were pulled", async () => {
    const { host, desk, names } = await collected(
      { collect: [] },
      "put small pulled __pycache__/x.pyc; head -c 2048 /dev/zero >$OUT/large",
    );
    await desk.collect([host], { paths: ["pulled"] });
    const lines = describeDiscards(
      await surveyOutputs([host.site], { work: desk.work, results: desk.results }),
      () => true,
    );
    assert.deepEqual(names, []);
    assert.match(
      lines.join("\n"),
      /discards 2 files \(2\.0 KiB\).*\n +2\.0 KiB +\$MUSTER_OUTPUT_DIR\/large on h.*\n +6 bytes +small on h/,
    );
  });

  it("is refused if it leaves the folder or stands for too many", () => {
    for (const pattern of ["/abs", "a/../../b", "{1..20000}"])
      assert.match(problemsOf(fileWith({ collect: [pattern] }))[0], /run.collect\[0\].*a relative path or a pattern/);
  });
});

describe("a host's release", () => {
  it("deletes nothing that has changed since it was copied", async () => {
    const { host, desk } = await collected({}, "put model.pt");
    for (const script of ["echo MODEL.PT >model.pt", "put $OUT/late", "mv model.pt renamed"]) {
      assert.equal((await desk.release(await host.exec("a1", script))).status, 3, script);
      await desk.collect([host]);
    }
    assert.equal((await desk.release(host)).status, 0);
    assert.deepEqual([fs.readdirSync(host.root), contentsOf(`${desk.results}/a1/h`)["w-0/renamed"]], [[], "MODEL.PT"]);
  });

  it("keeps what is past the limit, with its links, once the small files have been copied", async () => {
    const script = "head -c 3000000 /dev/zero >big; ln -s $PWD/big latest; put metrics.json $OUT/fits";
    const { host, desk, names } = await collected({ collect_limit: "2MiB" }, script);
    const kept = `${host.root}/muster-kept/s/h/id`;
    assert.deepEqual(names, ["output/fits", "w-0/metrics.json"]);
    assert.ok(desk.notes().includes(`${kept}/runs/a1/w-0`), desk.notes());
    assert.match(desk.notes(), /not big \(2\.9 MiB\)/);
    const { records } = await desk.release(host);
    assert.deepEqual([records.one("muster-kept"), /^[23]\.\dM$/.test(records.one("muster-kept-size"))], [kept, true]);
    assert.deepEqual(
      [fs.readdirSync(host.root), fs.statSync(`${kept}/runs/a1/w-0/tree/latest`).size],
      [["muster-kept"], 3e6],
    );
  });

  it("has no limit where patterns name the files", async () => {
    assert.deepEqual((await collected({ collect: ["big"], collect_limit: 1 }, "put big")).names, ["w-0/big"]);
  });
});

describe("run.collect_limit", () => {
  it("takes sizes as people write them", () => {
    const sizes = { "10GiB": 10 * 2 ** 30, "500 MB": 5e8, "1.5g": 1.5 * 2 ** 30, "4kb": 4000, 0: 0, "12B": 12 };
    for (const [typed, bytes] of Object.entries(sizes))
      assert.equal(load(fileWith({ collect_limit: typed })).run.collect_limit, bytes);
    for (const typed of ["lots", -1, "10 GiBs"])
      assert.match(problemsOf(fileWith({ collect_limit: typed }))[0], /a size such as 10GiB/);
  });
});
