// The collector and the hosts' scripts, on folders of this machine that stand for hosts.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { collectOutputs, surveyOutputs, verdictsOn } from "../../controller/outputs/collect";
import { notesIn } from "../../controller/outputs/notes";
import { keepingOf, ruleSettings } from "../../controller/outputs/rule";
import { describeDiscards } from "../../controller/outputs/stock";
import { call, succeeded } from "../../host/call";
import { load, problemsOf } from "../support/files";
import { withKit } from "../support/kit";
import { ok, run, scratch, writeFiles } from "../support/process";
import { contentsOf, namesIn } from "../support/results";

const fileWith = (keys) => `provider: {head_ip: h}\nrun: ${JSON.stringify(keys)}`;

class Host {
  root = scratch();
  site;

  constructor(name = "h") {
    this.site = { name, id: name, folder: `${this.root}/.muster/s/${name}/id`, here: "*", ssh: [] };
  }

  async claim(keys) {
    succeeded(await call(this.site, "claim", ruleSettings(keepingOf(load(fileWith(keys))))));
    return this;
  }

  /** Builds a run from a source with one script and one data file, and has `script` do what its rank would. */
  async run(id, script, cwd = ".") {
    const folder = `${this.site.folder}/runs/${id}/w-0`;
    writeFiles(folder, { "tree/train.py": "code", "tree/data/set": "data", built: "", cwd });
    await ok(withKit("record_baseline", { run: folder }));
    writeFiles(folder, { started: "", over: "", "rank-0.log": "said", "rank-0.exit": "0 0 exited 1700000000" });
    writeFiles(this.site.folder, { current: `${id}\n`, "last-built.w-0": `${id}\n` });
    return this.exec(id, script, cwd);
  }

  async exec(id, script, cwd = ".") {
    const env = { ...process.env, OUT: `${this.site.folder}/output` };
    fs.mkdirSync(env.OUT, { recursive: true });
    const put = 'put() { for name; do mkdir -p -- "$(dirname -- "$name")" && echo "${name##*/}" >"$name"; done; }';
    await ok(run("bash", ["-ec", `${put}\n${script}`], { cwd: `${this.site.folder}/runs/${id}/w-0/tree/${cwd}`, env }));
    return this;
  }
}

class Desk {
  work = scratch();
  results = scratch();

  async collect(hosts, more = {}) {
    const { work, results } = this;
    const sites = hosts.map(({ site }) => site);
    assert.deepEqual((await collectOutputs({ work, results, sites, operation: "op", ...more })).failures, []);
    return this;
  }

  release({ site }) {
    return call(site, "release", { verdicts: verdictsOn(this.work, site, "op") });
  }

  notes(id = "a1") {
    return notesIn(`${this.results}/${id}`).join("\n");
  }
}

async function collected(keys, script, cwd?) {
  const host = await (await new Host().claim(keys)).run("a1", script, cwd);
  const desk = await new Desk().collect([host]);
  return { host, desk, files: contentsOf(`${desk.results}/a1/h`), names: namesIn(`${desk.results}/a1/h`) };
}

describe("with no run.collect", () => {
  it("copies what the ranks created or changed, less caches and environments", async () => {
    const { names, desk } = await collected(
      {},
      `put model.pt .hidden a/b/c $OUT/c.pt __pycache__/x a/.cache/x env/pyvenv.cfg env/lib/x target/CACHEDIR.TAG $OUT/pyvenv.cfg
       touch -r data/set /tmp/date.$$; echo DATA >data/set; touch -r /tmp/date.$$ data/set; rm /tmp/date.$$; mkfifo pipe`,
    );
    assert.deepEqual(names, [
      "output/c.pt",
      "output/pyvenv.cfg",
      "w-0/.hidden",
      "w-0/a/b/c",
      "w-0/data/set",
      "w-0/model.pt",
    ]);
    assert.deepEqual(namesIn(`${desk.results}/a1/logs`), ["rank-0.exit", "rank-0.log"]);
  });

  it("copies what was written above the working folder", async () => {
    const { names } = await collected({}, "put here ../beside ../../above", "data");
    assert.deepEqual(names, ["w-0.above/above", "w-0.outside/beside", "w-0/here"]);
  });

  it("makes each link into the run's folders lead to a copy, and leaves the others", async () => {
    const { files } = await collected(
      {},
      `put best .cache/blob $OUT/o; ln -s $PWD/best absolute; ln -s absolute chain; ln -s $OUT/o out; ln -s data dir
       ln -s .cache/blob cached; ln -s ../../../../output/o climbing; ln -s /etc far; ln -s loop loop`,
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

  it("never writes through a link that it has copied", async () => {
    const outside = scratch();
    const { host, desk } = await collected({}, `ln -s ${outside} out; put file folder/x`);
    await desk.collect([await host.exec("a1", "rm -r out file folder; put out/x file/x folder")]);
    assert.deepEqual([namesIn(outside), namesIn(`${desk.results}/a1/h/w-0`)], [[], ["file/x", "folder", "out/x"]]);
  });

  it("shares an unchanged output with the earlier run's results, and leaves that run's own version alone", async () => {
    const { host, desk } = await collected({ collect_limit: 20 }, "put $OUT/same-for-both $OUT/last");
    await desk.collect([await host.run("b2", "echo second >$OUT/last; put new")]);
    const at = (id, name) => `${desk.results}/${id}/h/output/${name}`;
    assert.equal(fs.statSync(at("a1", "same-for-both")).ino, fs.statSync(at("b2", "same-for-both")).ino);
    assert.deepEqual(
      [contentsOf(at("a1", "")).last, contentsOf(at("b2", "")).last, desk.notes("b2")],
      ["last", "second", ""],
    );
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
      "put small pulled __pycache__/x; head -c 2048 /dev/zero >$OUT/large",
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
    assert.equal((await desk.release(host)).stdout.trim(), `muster-kept ${kept}`);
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
