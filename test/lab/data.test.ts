import assert from "node:assert/strict";
import { describeInLab } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { scenario } from "../support/scenario";

describeInLab("large files in the source", 1, (lab) => {
  const FILES = ["kept", "on-term", "replaced", "edited", "built"];
  /** Prints the last byte of each file, and then does what it is told. */
  const up = async (script, build = "") => {
    await lab.write("desk", {
      "src/go": `#!/bin/bash\n${script.replace("SEE", `echo $(tail -qc1 data/{${FILES}})`)}\nsleep 600 & wait`,
      "cluster.yaml": `available_node_types: {w: {compatible_ips: [node1], local_devices: {cpu: 1}}}
publish: {source: src, bin: go${build && `, build: "${build}"`}}\nrun: {results: home}`,
    });
    await ok(lab.muster("up -y"));
    return (await lab.status("cluster.yaml")).run.id;
  };
  const sees = (text) =>
    eventually(async () => assert.equal((await ok(lab.muster("logs"))).stdout, `[node1:0] ${text}\n`));
  const inode = (run, name) => lab.ask("node1", `stat -c %i,%h .muster/*/*/*/runs/${run}/*/tree/data/${name}`);
  const collected = (run) =>
    lab.ask("desk", `cd home/*/${run}/node1/w-0/data 2>/dev/null && for f in *; do echo $f $(tail -c1 $f); done; :`);

  scenario("pass from run to run with no copy, and no run sees what another has written", (stage) => {
    let first, second, kept;

    stage("gives the next run the same file, and its own of those that the last has written to", async () => {
      await lab.write(
        "desk",
        Object.fromEntries([...FILES, "moved"].map((name) => [`src/data/${name}`, "0".repeat(100_000)])),
      );
      first = await up(
        "trap 'printf T >>data/on-term; mv data/moved data/final; exit' TERM; printf R >new; mv new data/replaced; printf W >data/built; SEE",
      );
      await sees("00R0W");
      kept = await inode(first, "kept");
      // The same size and date, so that only reading it would tell.
      await lab.ask(
        "desk",
        "cd src/data; cp -p edited ~/was; printf E | dd of=edited bs=1 seek=99999 status=none; touch -r ~/was edited",
      );
      second = await up("printf S >>data/moved; SEE; printf S >>data/kept");
      await sees("000E0");
      assert.equal(await inode(second, "kept"), kept);
      assert.equal(await collected(first), "built W\nfinal 0\non-term T\nreplaced R");
      assert.equal(await lab.ask("node1", `tail -c1 .muster/*/*/*/runs/${first}/*/tree/data/final`), "0");
    });

    stage("leaves the running job's files alone when a build writes to its own and fails", async () => {
      await lab.write("desk", {
        "cluster.yaml": lab
          .read("desk", "cluster.yaml")
          .replace("bin: go", 'bin: go, build: "printf B >>data/edited; test $(hostname) = desk"'),
      });
      await exits(1, lab.muster("up -y"));
      assert.equal(await lab.ask("node1", `tail -c1 .muster/*/*/*/runs/${second}/*/tree/data/edited`), "E");
      await ok(lab.muster("pull"));
      assert.equal(await collected(second), "kept S\nmoved S");
    });

    stage("keeps what a recipe writes, run after run", async () => {
      await ok(lab.muster("stop"));
      for (const edition of [1, 2]) {
        await up(`SEE # ${edition}`, "printf B >>data/built");
        await sees("000EB");
      }
      assert.equal(await lab.ask("desk", "cat src/data/* home/*/*/.source/data/{kept,on-term,built} | tr -d 0"), "E");
      await ok(lab.muster("down -y"));
    });
  });
});
