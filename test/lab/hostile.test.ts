import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import fc from "fast-check";
import * as yaml from "yaml";
import { words } from "../../host/shell";
import { SEEDED } from "../support/files";
import { hostileName, hostileText } from "../support/hostile";
import { describeInLab } from "../support/lab";
import { filesUnder, ok } from "../support/process";
import { RECORDER, seenBy } from "../support/recorder";

const NAMES = [
  "folder",
  "file",
  "key",
  "source",
  "cwd",
  "bin",
  "to",
  "results",
  "type",
  "resource",
  "path",
  "data",
].concat("mountFrom", "mountTo", "excluded", "collected", "interpreter");
const values = fc.record({
  name: fc.record(Object.fromEntries(NAMES.map((name) => [name, hostileName]))),
  texts: fc.array(hostileText, { minLength: 60, maxLength: 60 }),
});
const RAY = `#!/bin/sh\nprintf '%s\\n' "$@" >~/ray-was-given`;
const literally = (pattern) => pattern.replace(/[*?[\\]/g, "\\$&");

describeInLab("hostile text in every value that reaches a shell", 2, (lab) => {
  const numRuns = Number(process.env.HOSTILE_ROUNDS ?? 1);
  fc.sample(values, { ...SEEDED, numRuns, unbiased: true }).forEach(({ name, texts }, round) => {
    it(`stays text, from up to down (${round + 1})`, async () => {
      const env = Object.fromEntries(texts.map((text, index) => [`V${index}`, text]));
      const type = {
        path: name.path,
        data_path: name.data,
        local_devices: { cpu: 1 },
        resources: { [name.resource]: 1 },
      };
      const inFolder = {
        [`${name.source}/${name.cwd}/${name.bin}`]: `${RECORDER["src/rank.sh"]}\necho kept >"$KEPT"`,
        [`${name.mountFrom}/kept`]: "mounted",
        [`${name.mountFrom}/${name.excluded}`]: "",
        [name.key]: lab.read("desk", ".ssh/id_ed25519"),
        [name.file]: yaml.stringify(
          {
            provider: { head_ip: "node1" },
            auth: { ssh_private_key: `./${name.key}` },
            available_node_types: { [name.type]: { num_workers: 2, compatible_ips: ["node1", "node2"], ...type } },
            file_mounts: { [`${name.mountTo}/`]: `/home/lab/${name.folder}/${name.mountFrom}/` },
            rsync_exclude: [literally(name.excluded)],
            // That ray only notes its arguments, so muster is told not to wait for it.
            worker_start_ray_commands: ["PATH=~/bin:$PATH ray start", 'rm "$MUSTER_SHIM/started"'],
            env: { ...env, KEPT: name.collected },
            publish: { source: `./${name.source}`, cwd: name.cwd, bin: name.bin, to: name.to, args: texts },
            run: {
              interpreter: [`/home/lab/${name.interpreter}`],
              collect: [literally(name.collected)],
              results: name.results,
              wait: true,
            },
          },
          { lineWidth: 0 },
        ),
      };
      await lab.write(
        "desk",
        Object.fromEntries(Object.entries(inFolder).map(([file, text]) => [`${name.folder}/${file}`, text])),
      );
      // Only the key that the file names may log in.
      await lab.ask("desk", `chmod 600 ./${words([`${name.folder}/${name.key}`])}; mv .ssh/id_ed25519 .ssh/aside`);
      for (const host of ["node1", "node2"])
        await lab.write(host, {
          [`${name.data}/set`]: "",
          [name.interpreter]: '#!/bin/sh\nexec bash "$@"',
          "bin/ray": RAY,
        });
      const muster = (verb, ...rest) => ok(lab.muster(words([verb, `./${name.folder}/${name.file}`, ...rest])));

      await muster("up", "-y");
      const { run, ranks } = JSON.parse((await muster("status", "--json")).stdout);
      assert.equal(ranks.length, 2);
      // A path takes the variables of its host, and nothing else.
      const root = name.path.replace("$HOME", "/home/lab");
      for (const rank of ranks) {
        const seen = await seenBy(lab, run.id, rank);
        assert.deepEqual([seen.args, texts.map((_, index) => seen.env[`V${index}`])], [texts, texts]);
        assert.deepEqual(seen.env.PWD.split(/\/\.muster\/.*\/tree\//), [`/home/lab/${root}`, name.cwd]);
        assert.equal(seen.env.MUSTER_DATA_PATH, `/home/lab/${name.data}`);
        assert.deepEqual(readdirSync(lab.home(rank.host, name.mountTo)), ["kept"]);
        assert.deepEqual(
          JSON.parse(/^--resources=(.*)/m.exec(lab.read(rank.host, "ray-was-given"))[1]),
          type.resources,
        );
      }
      const printed = await muster("exec", "--on", "node2", "--", "printf", "%s\\0", ...texts);
      assert.deepEqual(printed.stdout.split("\0").slice(0, -1), texts);
      assert.match((await muster("logs")).stdout, /rank 1 is up/);

      await muster("down", "-y");
      await lab.ask("desk", "mv .ssh/aside .ssh/id_ed25519");
      const results = filesUnder(lab.home("desk", name.folder, name.results));
      assert.equal(results.filter((file) => file.endsWith(`/${name.collected}`)).length, 2);
      for (const host of ["desk", "node1", "node2"])
        for (const left of ["pwned", ".muster", `${root}/.muster`])
          assert.ok(!existsSync(lab.home(host, left)), `${host} ${left}`);
    });
  });
});
