// LOSS_SEED and LOSS_ROUNDS give other and more histories.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import fc from "fast-check";
import * as yaml from "yaml";
import { describeInLab } from "../support/lab";
import { eventually, ok } from "../support/process";
import { contentsOf } from "../support/results";

const HOSTS = ["node1", "node2"];
const NAMES = [
  "model.pt",
  "a b",
  "-rf",
  "#x",
  "new\nline",
  "*",
  "[lr=0.1]",
  "{a,b}",
  "$(id)",
  "it's",
  "back\\slash",
  "\xff\xfe",
  ".dot",
  "\xc3\xa9",
  "end ",
  "go.bak",
];

const write = fc.record({
  when: fc.constantFrom("start", "stop", "exec"),
  root: fc.constantFrom("tree", "output"),
  folders: fc.array(fc.constantFrom(...NAMES), { maxLength: 2 }),
  name: fc.constantFrom(...NAMES),
  how: fc.constantFrom("plain", "plain", "old date", "large", "link", "absolute link"),
});
const step = fc.record({
  rule: fc.constantFrom({}, {}, { collect_limit: "8KiB" }, { collect: ["**"] }, { collect: ["mistyped"] }),
  writes: fc.array(write, { minLength: 3, maxLength: 8 }),
});

const quoted = (bytes) => `$'${Buffer.from(bytes, "latin1").toString("hex").replace(/../g, "\\x$&")}'`;

/** Each write notes its path and its content, which no other has, outside the stack's folders. */
function scriptOf(writes, moment, id) {
  const lines = writes.flatMap(({ when, root, folders, name, how }, index) => {
    if (when !== moment) return [];
    const [top, inside] = [
      root === "tree" ? '"$PWD"' : '"$MUSTER_OUTPUT_DIR"',
      folders.map((each) => `d${each}/`).join(""),
    ];
    const [folder, file] = [`${top}/${quoted(inside)}`, `${top}/${quoted(inside + name)}`];
    const link = `${folder}link-${id}-${index}`;
    const key = Buffer.from(inside + name, "latin1").toString("hex");
    return [
      `text=${id}.${index}.$RANDOM$RANDOM.; mkdir -p ${folder}; printf "%-${how === "large" ? 9000 : 40}s" $text >${file}`,
      how === "old date" ? `touch -d 2020-01-01 ${file}` : "",
      how === "link" ? `ln -sfn ./${quoted(name)} ${link}` : how === "absolute link" ? `ln -sfn ${file} ${link}` : "",
      `echo ${top} ${key} $text >>~/written`,
    ];
  });
  return [...lines.filter(Boolean), ":"].join("\n");
}

const seed = Number(process.env.LOSS_SEED ?? 20261229);
const ACTS = ["edit", "edit", "edit", "edit", "rerun", "stop", "pull", "one host", "sweep", "down"];
const history = fc
  .tuple(
    fc.shuffledSubarray(ACTS, { minLength: ACTS.length }),
    fc.array(step, { minLength: ACTS.length + 1, maxLength: ACTS.length + 1 }),
  )
  .map(([acts, steps]) => ["edit", ...acts].map((act, index) => ({ act, ...steps[index] })));
const histories = fc.sample(history, { seed, numRuns: Number(process.env.LOSS_ROUNDS ?? 1) });

for (const [round, steps] of histories.entries()) {
  describeInLab(`files written among edits, reruns, sweeps and downs (seed ${seed}, round ${round})`, 2, (lab) => {
    const muster = (args) => ok(lab.muster(args));
    const describe = ({ act, rule, writes }, id) => {
      const hosts = act === "one host" ? ["node1"] : HOSTS;
      const file = {
        available_node_types: { w: { num_workers: hosts.length, compatible_ips: hosts, local_devices: { cpu: 1 } } },
        publish: { source: "job", bin: "go", ...(act === "sweep" && { args: ["${POINT}"] }) },
        run: rule,
        ...(act === "sweep" && { sweep: { grid: { POINT: [1, 2] }, concurrency: 2 } }),
      };
      const ending = act === "sweep" ? "last" : "trap last TERM; touch ~/began-$MUSTER_RUN_ID; sleep 86400 & wait";
      const go = `#!/bin/bash\nlast() {\n${scriptOf(writes, "stop", id)}\nexit 0\n}\n${scriptOf(writes, "start", id)}\n${ending}`;
      return lab.write("desk", {
        "job/go": go,
        [act === "sweep" ? `sweep${id}.yaml` : "c.yaml"]: yaml.stringify(file),
      });
    };

    it(`are all in the results or the kept folder: ${steps.map(({ act }) => act).join(", ")}`, async function () {
      this.timeout(600_000);
      let isUp = false;
      for (const [id, each] of steps.entries()) {
        const act = isUp || each.act === "sweep" ? each.act : "edit";
        if (isUp) {
          await lab.write("desk", { late: scriptOf(each.writes, "exec", id) });
          await muster('exec c.yaml --all -- bash -c "$(cat late)"');
        }
        if (["edit", "one host", "sweep"].includes(act)) await describe({ ...each, act }, id);
        if (act === "sweep") {
          await muster(`sweep sweep${id}.yaml -y`);
          await describe({ ...each, act: "edit" }, id);
        } else if (act === "stop" || act === "pull") await muster(`${act} c.yaml`);
        else if (act === "down") await muster("down c.yaml -y");
        else {
          await muster(`up c.yaml -y ${act === "rerun" ? "--rerun" : ""}`);
          const { run, ranks } = await lab.status("c.yaml");
          for (const { host } of ranks) await eventually(() => lab.ask(host, `test -e began-${run.id}`));
        }
        if (act !== "sweep") isUp = act !== "down";
      }
      await muster("down c.yaml -y");

      const results = lab.home("desk", ".local/share/muster/results");
      const home = Object.entries(contentsOf(results));
      let checked = 0;
      for (const host of HOSTS) {
        const lines = lab.read(host, "written").trim().split("\n");
        const last = new Map(lines.map((line) => line.split(" ")).map(([top, key, text]) => [`${top} ${key}`, text]));
        const found = [
          ...home.filter(([file]) => file.includes(`/${host}/`)),
          ...Object.entries(contentsOf(lab.home(host, "muster-kept"))),
        ];
        for (const [where, text] of last) {
          const name = Buffer.from(where.split(" ")[1], "hex").toString("latin1");
          assert.ok(
            found.some(([file, has]) => file.endsWith(`/${name}`) && has === text),
            `${host} lost ${JSON.stringify(name)} of ${where}`,
          );
          checked++;
        }
        assert.ok(!fs.existsSync(lab.home(host, ".muster")));
      }
      const leadsNowhere = ([file]) => !fs.existsSync(Buffer.from(`${results}/${file}`, "latin1"));
      assert.deepEqual(home.filter(leadsNowhere), []);
      assert.ok(checked > 20, `only ${checked} files were written`);
    });
  });
}
