import assert from "node:assert/strict";
import * as fs from "node:fs";
import { collectOutputs } from "../../run/outputs/collect";
import { SCRIPTS } from "../../host/shell";
import { withKit } from "../support/kit";
import { exits, filesUnder, ok, scratch } from "../support/process";
import { contentsOf, namesIn } from "../support/results";
import { collected, Desk, Host } from "../support/stores";

const TAG = "Signature: 8a477f597d28d172789f06886806bc55";
const FLAT_BUILD = 'mkdir -p "$run" && cp -R "$folder/source" "$run/tree"';

describe("a file that a rank wrote", () => {
  it("is copied whatever its folder is called", async () => {
    const folders = [".cache", "__pycache__", "node_modules", ".ipynb_checkpoints", ".tox", ".nox", ".mypy_cache"];
    const marks = ["a/CACHEDIR.TAG", "b/pyvenv.cfg", "c/conda-meta/x"];
    const written = [...[...folders, "a", "b/lib", "c"].map((folder) => `${folder}/model.pt`), ...marks];
    const { names } = await collected({}, `put ${written.join(" ")}`);
    assert.deepEqual(names, written.map((name) => `w-0/${name}`).sort());
  });

  it("is left out only where its tool has marked it as one that can be made again", async () => {
    const { names } = await collected(
      {},
      `put __pycache__/a.pyc target/x conda/conda-meta/history conda/x node_modules/.package-lock.json node_modules/x
       put env/pyvenv.cfg env/bin/python env/lib/x env/model.pt loose.pyc; echo '${TAG}' >target/CACHEDIR.TAG`,
    );
    assert.deepEqual(names, ["w-0/env/model.pt", "w-0/loose.pyc"]);
  });

  it("is copied from a working folder that is itself marked as a cache", async () => {
    const { names } = await collected({}, `put model.pt; echo '${TAG}' | tee CACHEDIR.TAG >$OUT/CACHEDIR.TAG`);
    assert.deepEqual(names, ["output/CACHEDIR.TAG", "w-0/CACHEDIR.TAG", "w-0/model.pt"]);
  });

  for (const [rule, keys] of Object.entries({ "by default": {}, "under run.collect": { collect: ["here"] } }))
    it(`above its working folder meets no file of muster's, and is copied ${rule}`, async () => {
      const { names, desk } = await collected(
        keys,
        "put here ../beside ../../sets/train.idx ../../baseline/x ../../rank-0.log ../../../out/model.pt ../../../../../current",
        "data",
      );
      assert.deepEqual(names, [
        "w-0.above-2/out/model.pt",
        "w-0.above-4/current",
        "w-0.above/baseline/x",
        "w-0.above/rank-0.log",
        "w-0.above/sets/train.idx",
        "w-0.outside/beside",
        "w-0/here",
      ]);
      assert.equal(contentsOf(`${desk.results}/a1/logs`)["rank-0.log"], "said");
    });

  it("among muster's own files is copied too, as from a run whose tree lies beside its records", async () => {
    const script = "put ../sets/train.idx ../python/x ../../out/model.pt ../../../third $OUT.zip $OUT/../runs/1/events";
    const host = await (await new Host().claim({})).run("a1", script, ".", FLAT_BUILD);
    const desk = await new Desk().collect([host]);
    assert.deepEqual(Object.keys(desk.files()).sort(), [
      "beside/output.zip",
      "beside/runs/1/events",
      "beside/runs/a1/out/model.pt",
      "beside/runs/third",
      "w-0.above/python/x",
      "w-0.above/sets/train.idx",
    ]);
    await host.exec("a1", "put $OUT-late");
    assert.equal((await desk.release(host)).status, 3);
    await desk.collect([host]);
    assert.deepEqual([(await desk.release(host)).status, fs.readdirSync(host.root)], [0, []]);
  });

  it("beside the output folder stays on the host if it is past the limit", async () => {
    const { host, desk } = await collected({ collect_limit: 1 }, "put $OUT.zip $OUT/../runs/1/events");
    await desk.release(host);
    assert.deepEqual(namesIn(host.root), ["muster-kept/s/h/id/output.zip", "muster-kept/s/h/id/runs/1/events"]);
  });
});

it("every name that the scripts use in a stack's folder or a run's is known for muster's own", async () => {
  const scripts = filesUnder(SCRIPTS).filter((file) => file.endsWith(".sh"));
  const text = scripts.map((file) => fs.readFileSync(file, "utf8")).join("\n");
  const namesAfter = (start) =>
    new Set([...text.matchAll(new RegExp(`${start}"?/([\\w.-]*(?:[\\w-]|\\.(?=\\$)))`, "g"))].map(([, name]) => name));
  const unknown = async (test, names) =>
    (
      await ok(
        withKit(
          `cd ${scratch({ "sets/path": "" })}; for name in ${[...names].join(" ")}; do ${test} "$name" || echo "$name"; done`,
        ),
      )
    ).stdout;
  // These are in a folder of the controller's or of doctor's, or they hold the ranks' own files.
  assert.deepEqual(
    (await unknown("is_of_stack", namesAfter("\\$(?:folder|base)"))).split("\n").filter(Boolean).sort(),
    ["answer", "beside-checkpoint.", "last-tree", "staging-", "tree"],
  );
  assert.deepEqual((await unknown("is_of_run", namesAfter("\\$run"))).split("\n").filter(Boolean).sort(), [
    ".8",
    "beside-checkpoint.",
    "set-aside",
    "tree",
  ]);
});

describe("an output folder that the next run will write in", () => {
  const BIG = "head -c 3000000 /dev/zero";
  const copiesIn = ({ root }) =>
    Object.entries(contentsOf(root)).filter(([name]) => /\/\.(output|beside)\.\d+\//.test(name));

  it("is left as it is once it is home", async () => {
    const { host, desk } = await collected({}, "put $OUT/model $OUT.zip");
    await ok(desk.guard(host, "b2"));
    assert.deepEqual(copiesIn(host), []);
  });

  it("has each version that is past the limit set aside once, and kept", async () => {
    const { host, desk } = await collected({ collect_limit: "2MiB" }, `${BIG} | tee $OUT/same >$OUT/model`);
    await ok(desk.guard(host, "b2"));
    await desk.collect([await host.run("b2", "echo 2 >>$OUT/model")]);
    await ok(desk.guard(host, "c3"));
    await desk.collect([await host.run("c3", "rm $OUT/*")]);
    await desk.release(host);
    const kept = Object.entries(contentsOf(`${host.root}/muster-kept/s/h/id/runs`));
    assert.deepEqual(kept.map(([name, size]) => `${name.replace(/\.output\.\d+\//, "")} ${size}`).sort(), [
      "a1/model 3000000 bytes",
      "a1/same 3000000 bytes",
      "b2/model 3000002 bytes",
    ]);
    assert.match(
      desk.notes("a1"),
      /keeps MUSTER_OUTPUT_DIR.* not \$MUSTER_OUTPUT_DIR\/\w+ \(2\.9 MiB\).*runs\/a1\/\.output/,
    );
  });

  it("is set aside if it could not be copied, and comes home to its own run later", async () => {
    const host = await (await new Host().claim({})).run("a1", "echo 1 | tee $OUT.zip $OUT/$'a\\nb' >$OUT/model");
    const desk = new Desk();
    const full = await collectOutputs({ work: desk.work, results: "/dev/null/x", sites: [host.site], operation: "op" });
    assert.equal(full.failures[0].cause, "this machine");
    await ok(desk.guard(host, "b2"));
    await desk.collect([await host.run("b2", "rm $OUT/*; echo 2 | tee $OUT.zip >$OUT/model")]);
    assert.deepEqual(
      [desk.files("a1"), desk.files("b2")],
      [
        { "beside/output.zip": "1", "output/a\nb": "1", "output/model": "1" },
        { "beside/output.zip": "2", "output/model": "2" },
      ],
    );
    assert.deepEqual([(await desk.release(host)).status, fs.readdirSync(host.root)], [0, []]);
  });

  it("keeps the next run from starting if it can be neither copied nor set aside", async () => {
    const host = await (await new Host().claim({})).run("a1", "put $OUT/model");
    const line = "xargs() { return 1; }; cp() { return 1; }; guard_outputs";
    const { output } = await exits(1, withKit(line, { folder: host.site.folder, nonce: "b2" }));
    assert.match(output, /are not home, and could not be set aside/);
  });
});

describe("a VM's home folder", () => {
  async function vmAfter(script) {
    const host = await (await new Host().claim({})).run("a1", ":");
    const [home, { folder }] = [scratch({ "set/old": "" }), host.site];
    fs.mkdirSync(`${folder}/machine`);
    fs.utimesSync(`${home}/set/old`, 1, 1);
    fs.utimesSync(`${folder}/runs/a1/w-0/started`, 2, 2);
    const vm = {
      write: (line) => host.exec("a1", `cd ${home}; ${line}`),
      perform: (line) => withKit(line, { folder, HOME: home }),
      saved: () => contentsOf(`${folder}/runs/a1/.elsewhere.w-0${home}`),
    };
    await vm.write(script);
    await ok(vm.perform("gather_results"));
    return vm;
  }

  it("gives the run what has been written since it started, whatever the name", async () => {
    const vm = await vmAfter("put out/model out/.cache/x $'a\\nb' -- '*'");
    await vm.write("echo 2 >new; mv new out/model");
    await ok(vm.perform("gather_results"));
    assert.deepEqual(vm.saved(), { "*": "*", "--": "--", "a\nb": "a\nb", "out/.cache/x": "x", "out/model": "2" });
  });

  it("gives neither credentials nor what can be made again", async () => {
    const vm = await vmAfter(`put .netrc .cache/x conda/conda-meta/history set/__pycache__/{a.pyc,model} cache/x
      put env/{pyvenv.cfg,lib/x,bin/x}; ln -s x env/bin/python; echo '${TAG}' >cache/CACHEDIR.TAG`);
    assert.deepEqual(Object.keys(vm.saved()).sort(), ["env/bin/x", "env/pyvenv.cfg", "set/__pycache__/model"]);
  });

  it("keeps a version that is not home from the next run's writes", async () => {
    const vm = await vmAfter("put model");
    await ok(vm.perform("each_store unlink_elsewhere"));
    await vm.write("echo 2 >model");
    assert.deepEqual(vm.saved(), { model: "model" });
  });

  it("is not taken for empty while a disk with results is not mounted", async () => {
    const vm = await vmAfter(":");
    const { output } = await exits(1, vm.perform('echo /no/such/disk >"$folder/bases"; gather_results'));
    assert.match(output, /\/no\/such\/disk is not there/);
  });
});
