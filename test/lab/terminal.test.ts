import assert from "node:assert/strict";
import { stripVTControlCharacters } from "node:util";
import { describeInLab } from "../support/lab";
import { exits, ok } from "../support/process";
import { scenario } from "../support/scenario";

describeInLab("what up, preview and down print", 2, (lab) => {
  const write = (setup = "sleep 1") =>
    lab.write("desk", {
      "job/go": '#!/bin/sh\necho "rank $RANK says $1"',
      "cluster.yaml": `
available_node_types: {w: {num_workers: 2, compatible_ips: [node1, node2], local_devices: {cpu: 1}}}
setup_commands: ["${setup}"]
publish: {source: job, bin: go}
run: {wait: true}`,
    });
  const atTerminal = (args, { answer = "y", columns = 100, env = "" } = {}) =>
    lab.shell(
      "desk",
      `while echo ${answer}; do sleep 1; done | TERM=xterm-256color ${env} script -qec 'stty -echo cols ${columns} rows 24; ${lab.checkout}/bin/muster ${args}' /dev/null`,
    );
  const linesOf = ({ output }) =>
    stripVTControlCharacters(output)
      .split(/[\r\n]+/)
      .filter(Boolean);
  const COLOUR = new RegExp(`${String.fromCharCode(27)}\\[3\\dm`);

  scenario("speaks of the job", (stage) => {
    stage("a failure is its hosts, its cause, the last lines and a command that works", async () => {
      await write("echo no such package; exit 9");
      const { output } = await exits(1, lab.muster("up -y"));
      assert.match(
        output,
        /^error: On node\d(, node2)?, starting workers failed.\n.*setup_commands\[0\][^]*no such package/m,
      );
      assert.doesNotMatch(output, /running "apply"|command:local/);
      const [, advised] = /^For the whole log: muster (.*)$/m.exec(output);
      assert.match((await ok(lab.muster(advised))).stdout, /no such package/);
      await ok(lab.muster("down -y"));
    });

    stage("a pipe gets at most 15 plain lines beside the ranks' own", async () => {
      await write();
      for (const word of ["first", "second"]) {
        const result = await ok(lab.muster(`up -y -- ${word}`));
        const own = linesOf(result).filter((line) => !line.startsWith("[node"));
        assert.ok(own.length <= 15, result.output);
        assert.equal(stripVTControlCharacters(result.output), result.output);
        assert.match(result.stdout, new RegExp(`^\\[node2:1\\] rank 1 says ${word}$`, "m"));
      }
    });

    stage("the question says what restarts and why, and a no changes nothing", async () => {
      const before = (await lab.status("")).run.id;
      const said = linesOf(await exits(1, atTerminal("up -- third", { answer: "n" }))).join("\n");
      assert.match(said, /The run restarts: its arguments changed\.\nGo ahead\?[^]*Nothing was changed/);
      assert.equal((await lab.status("")).run.id, before);
    });

    stage("a terminal has a live line for each host", async () => {
      const result = await ok(atTerminal("up -- third"));
      for (const host of ["node1", "node2"])
        assert.match(linesOf(result).join("\n"), new RegExp(`${host} +\\d+ s  [^]*✓ ${host} +\\d+ s  ready`));
      assert.match(result.output, COLOUR);
    });

    stage("NO_COLOR and a narrow window are heeded", async () => {
      const result = await ok(atTerminal("down -y", { columns: 24, env: "NO_COLOR=1" }));
      assert.doesNotMatch(result.output, COLOUR);
      const live = linesOf(result).filter((line) => /^[⠀-⣿✓·]/.test(line));
      assert.ok(
        live.some((line) => line.endsWith("…")),
        result.output,
      );
      assert.deepEqual(
        live.filter((line) => line.length >= 24),
        [],
      );
    });
  });
});
