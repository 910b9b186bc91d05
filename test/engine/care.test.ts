import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { eventually, exits, isAlive, ok, ROOT } from "../support/process";
import { job, User } from "../support/user";

const TWO = "available_node_types: {w: {num_workers: 2, compatible_ips: [localhost], local_devices: {cpu: 1}}}\n";
const PUBLISH = "publish: {source: src, bin: go}\n";

describe("looking after a run on this machine", () => {
  const logs = async (user) => (await ok(user.muster("logs c.yaml"))).stdout;

  it("gives two workers one checkpoint folder with no rsync, and passes over a zip that was cut short", async () => {
    const user = new User({
      "c.yaml": `${TWO}${PUBLISH}run: {checkpoint: "a b/ck", max_restarts: 2, wait: true}`,
      "src/go": `#!/bin/bash
cd "$MUSTER_CHECKPOINT_DIR"; n=$TORCHELASTIC_RESTART_COUNT; echo "attempt $n has" $(ls)
meet() { touch ~/$1-$n-$RANK; until [ -e ~/$1-$n-0 -a -e ~/$1-$n-1 ]; do sleep 0.3; done; }
meet looked
# A first save that is seen open just before a failure is set aside, so these are whole when they appear.
((n != 0)) || { echo 1 >~/draft-$RANK; mv ~/draft-$RANK "shard $RANK"; }
((n != 1 || RANK)) || printf 'PK\\3\\4 and no end' >model.pt
meet wrote; ((n == 2))`,
    });
    await ok(user.muster("up c.yaml -y"));
    const log = await logs(user);
    assert.deepEqual(
      log.match(/attempt [12] .*/g).sort(),
      [1, 1, 2, 2].map((n) => `attempt ${n} has shard 0 shard 1`),
      log,
    );
    const { results, checkpoint } = await user.status("c.yaml");
    assert.equal(readFileSync(`${checkpoint.folder}/shard 1`, "utf8"), "1\n");
    assert.ok(existsSync(`${results}/localhost/w-0.above/set-aside/1/model.pt`));
    await ok(user.muster("down c.yaml -y"));
  });

  it("takes no file that is still open for a whole save, on a host where open files are slow to list", async () => {
    const user = new User({
      "c.yaml": job(`${PUBLISH}run: {checkpoint: ck, wait: true}`),
      "slow/ls":
        '#!/bin/sh\ncase "$*" in */proc/*/fd/*) sleep 3; touch ~/listed ;; esac\nPATH=${PATH#*/slow:} exec ls "$@"',
      "src/go": `#!/bin/bash
look() { rm -f ~/listed; until [ -e ~/listed ]; do sleep 0.3; done; }
exec 4>ck/state; look; look
echo "kept [$(find ~/.muster -path '*/sets/kept/*' -name state)]"; echo whole >&4`,
    });
    await ok(user.muster("up c.yaml -y", { PATH: `${user.home}/slow:${user.env.PATH}` }));
    assert.match(await logs(user), /kept \[\]/);
    await ok(user.muster("down c.yaml -y"));
  });

  it("resumes from what the present run saves on TERM, though an up has failed in between", async () => {
    const user = new User({
      "c.yaml": job(`publish: {source: src, bin: go, build: "test ! -e ~/broken"}\nrun: {checkpoint: ck}`),
      "src/go":
        "#!/bin/bash\ntrap 'echo $MUSTER_RUN_ID >ck/by; exit' TERM; echo \"from [$(cat ck/by 2>/dev/null)]\"; sleep 1000 & wait",
    });
    const from = () => eventually(async () => /from \[(.*)\]/.exec(await logs(user))[1]);
    for (const flags of ["", " --rerun"]) {
      await ok(user.muster(`up c.yaml -y${flags}`));
      assert.equal(await from(), "");
    }
    const { run } = await user.status("c.yaml");
    await ok(user.shell("touch broken"));
    await exits(1, user.muster("up c.yaml -y --resume"));
    await ok(user.shell("rm broken"));
    await ok(user.muster("up c.yaml -y"));
    assert.equal(await from(), run.id);
    await ok(user.muster("down c.yaml -y"));
  });

  it("keeps a checkpoint beside an open log, goes back after a failed write, and brings that home whatever collect says", async () => {
    const user = new User({
      "c.yaml": job(`${PUBLISH}run: {checkpoint: ck, max_restarts: 2, wait: true, collect: []}`),
      "src/go": `#!/bin/bash
n=$TORCHELASTIC_RESTART_COUNT; echo "attempt $n has $(cat ck/state)"; exec 4>>ck/train.log 5>ck/state
if ((n == 0)); then echo whole >&5; exec 5>&-; sleep 6; else echo half $n >&5; sleep 2; exec 5>&-; sleep 0.7; fi; exit 1`,
    });
    await exits(1, user.muster("up c.yaml -y"));
    assert.deepEqual((await logs(user)).match(/attempt [12] .*/g), ["attempt 1 has whole", "attempt 2 has whole"]);
    const { results } = await user.status("c.yaml");
    await ok(user.muster("down c.yaml -y"));
    const read = (file) => readFileSync(`${results}/localhost/${file}/state`, "utf8");
    assert.deepEqual([read("one-0.above/set-aside/1"), read("one-0/ck")], ["half 1\n", "half 2\n"]);
  });

  it("shows each rank's process and last output, and says that a cut-short run starts from nothing", async () => {
    const user = new User(
      {
        "c.yaml": job(`env: {KEY: "\${KEY}"}\n${PUBLISH}`),
        "src/go": '#!/bin/sh\necho "key $KEY, pid $$"; exec sleep 1000',
      },
      { KEY: "canary-value" },
    );
    await ok(user.muster("up c.yaml -y"));
    await eventually(async () => {
      const [{ pid, age_seconds, last_output, last_output_age_seconds }] = (await user.status("c.yaml")).ranks;
      assert.equal(last_output, `key [secret], pid ${pid}`);
      assert.ok(age_seconds >= last_output_age_seconds && last_output_age_seconds > 0);
    });
    await ok(user.muster("stop c.yaml"));
    assert.match((await exits(2, user.muster("up c.yaml -y --resume"))).output, /without run.checkpoint/);
    assert.match((await ok(user.muster("up c.yaml -y"))).output, /starts from nothing.*run\.checkpoint/);
    await ok(user.muster("down c.yaml -y"));
  });

  it("takes the stack down at the run's end, though its daemon was killed, and not after a stop", async () => {
    const user = new User({
      "c.yaml": job(`${PUBLISH}run: {on_end: down}`),
      "src/go": "#!/bin/sh\nuntil [ -e ~/end ]; do sleep 0.3; done; echo 1 >model; exit 3",
    });
    await ok(user.muster("up c.yaml -y"));
    await ok(user.muster("stop c.yaml"));
    await eventually(async () => assert.equal((await user.status("c.yaml")).daemon.pid, null));
    assert.equal((await user.status("c.yaml")).run.state, "stopped");

    await ok(user.muster("up c.yaml -y"));
    const { daemon, results } = await user.status("c.yaml");
    await ok(user.shell(`kill -KILL ${daemon.pid}; touch end; sed -i.old 's/on_end/collect: [], on_end/' c.yaml`));
    await eventually(() => ok(user.shell(`! ${isAlive(daemon.pid)}`)));
    await ok(user.muster("ls"));
    await eventually(async () => assert.match((await ok(user.muster("ls"))).stdout, /c +down/));
    assert.deepEqual(
      [existsSync(`${user.home}/.muster`), readFileSync(`${results}/localhost/one-0/model`, "utf8")],
      [false, "1\n"],
    );
    assert.match(
      (await ok(user.muster("logs c.yaml --step daemon"))).stdout,
      /started it again[^]*has failed[^]*the stack goes down/,
    );
    assert.match((await exits(1, user.muster("wait c.yaml"))).output, /did not succeed/);
  });

  it("recovers and takes down a cluster in someone's own program, with plain pulumi, and touches nothing else", async () => {
    const user = new User(
      {
        "infra/Pulumi.yaml":
          "name: theirs\nruntime: {name: nodejs, options: {typescript: false}}\nconfig: {muster:file: {value: c.yaml}}",
        "infra/index.js": `const { local } = require("@pulumi/command");
          module.exports = async () => {
            new local.Command("own", { create: "echo one >~/own", delete: "rm ~/own" });
            return require("muster/program")();
          };`,
        "infra/c.yaml": job(`${PUBLISH}run: {on_lost_host: recover, on_end: down}`),
        "infra/src/go": "#!/bin/sh\necho $MUSTER_RUN_ID >>~/starts; until [ -e ~/end ]; do sleep 0.3; done",
      },
      { PULUMI_CONFIG_PASSPHRASE: "only for this test" },
    );
    user.env.PULUMI_BACKEND_URL = `file://${user.home}`;
    await ok(
      user.shell(
        `mkdir infra/node_modules; ln -s ${ROOT}/node_modules/@pulumi infra/node_modules; ln -s ${ROOT} infra/node_modules/muster`,
      ),
    );
    const { stdout: settings } = await ok(user.muster("env"));
    const pulumi = (args) => ok(user.shell(`${settings}\ncd infra; pulumi ${args} --non-interactive`));
    const read = (file) => readFileSync(`${user.home}/${file}`, "utf8");
    const said = async () => (await user.shell("cat .muster/dev/.controller/*/daemon.log")).stdout;

    await pulumi("stack init dev");
    await pulumi("up --yes --skip-preview");
    await pulumi("preview --expect-no-changes");
    const run = (await pulumi("stack output runId")).stdout;
    await ok(user.shell("sed -i.old 's/echo one/echo two/' infra/index.js; rm -r infra/c.yaml infra/src"));
    // As a reboot would.
    await ok(
      user.shell("set +e; cd .muster/dev/localhost/*; folder=$PWD; . ./kit.sh; find_owned run/; kill -KILL $found; :"),
    );
    await eventually(async () => assert.equal(read("starts"), run + run, await said()));
    await ok(user.shell("touch end"));
    await eventually(async () => assert.ok(!existsSync(`${user.home}/.muster`), await said()));
    await eventually(async () => assert.doesNotMatch((await pulumi("stack export")).stdout, /muster:index:/));
    assert.equal(read("own"), "one\n");
  });
});
