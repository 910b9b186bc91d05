import assert from "node:assert/strict";
import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import { text } from "node:stream/consumers";
import { printer } from "../../cli/render/prefix";
import { describeFailures } from "../../operations/pulumi/failures";
import { lastFrame, liveFrame } from "../../cli/terminal/frame";
import { Tasks } from "../../cli/terminal/tasks";

const stepOf = (role) => ({
  ...{ op: "create", type: "command:local:Command" },
  urn: `urn:pulumi:s::muster::command:local:Command::cluster-${role}`,
});
const builds = (count) => Array.from({ length: count }, (_, index) => stepOf(`gpu${index + 1}-build`));
const withoutMarks = (lines) => lines.map((line) => line.replace(/^\S+ /, ""));

describe("the live display", () => {
  function begun(steps) {
    const tasks = new Tasks();
    for (const step of steps) tasks.take({ kind: "begun", step }, 0);
    return tasks;
  }

  it("has a line for each host, with its phase, its time and a bar for a copy", () => {
    const [steps, tasks] = [builds(2), begun(builds(2))];
    tasks.take({ kind: "status", urn: steps[1].urn, text: "... copying the source (50%)" }, 0);
    assert.deepEqual(withoutMarks(liveFrame(tasks, 3000, 24)), [
      "gpu1    3 s  copying and building",
      "gpu2    3 s  ████████░░░░░░░░ 50% copying the source",
    ]);
  });

  it("folds the hosts into counts past a screenful", () => {
    const tasks = begun(builds(64));
    for (const step of builds(60)) tasks.take({ kind: "done", step }, 1000);
    assert.deepEqual(withoutMarks(liveFrame(tasks, 5000, 24)), [
      "60 hosts waiting, 1 s: gpu1, gpu2, gpu3, gpu4, gpu5 and 55 more",
      "4 hosts copying and building, 5 s: gpu61, gpu62, gpu63, gpu64",
    ]);
    for (const height of [1, 4, 5]) assert.ok(liveFrame(tasks, 5000, height).length <= Math.max(1, height - 3));
  });

  it("leaves only the hosts that have failed after a failure", () => {
    const [[good, bad], tasks] = [builds(2), begun(builds(2))];
    tasks.take({ kind: "done", step: good }, 1000);
    tasks.take({ kind: "failed", step: bad }, 2000);
    assert.deepEqual(withoutMarks(lastFrame(tasks, 9000, 24, false)), ["gpu2    2 s  failed"]);
  });
});

describe("an operation's errors", () => {
  const told = (steps, said) =>
    describeFailures({
      steps,
      warnings: [],
      errors: steps.map(({ urn }, at) => ({ kind: "error", urn, text: said(at + 1) })),
    });

  it("are one account for the hosts that have failed alike", () => {
    assert.equal(
      told(builds(64), (number) => `... building\nThe build on gpu${number} failed:\n  no such file`),
      [
        "error: On gpu1, gpu2, gpu3, gpu4, gpu5 and 59 more, copying and building failed.",
        "The build on gpu1 failed:\n  no such file",
        "For the whole log: muster logs --step build --host gpu1",
      ].join("\n"),
    );
  });

  it("are cut off after five that differ, with the other hosts named", () => {
    const all = told(builds(7), (number) => "x".repeat(number));
    assert.equal(all.match(/^error:/gm).length, 5);
    assert.match(all, /It has failed on gpu6, gpu7 too/);
  });
});

describe("a rank's output", () => {
  it("has a secret masked wherever the chunks are cut", async () => {
    const bytes = Buffer.from("token clé-1234 ok\r50% clé-1234\n");
    for (let cut = 0; cut <= bytes.length; cut++) {
      const output = new PassThrough();
      const sink = printer("", output as never, ["clé-1234"]);
      sink.write(bytes.subarray(0, cut));
      sink.end(bytes.subarray(cut));
      await finished(sink);
      assert.equal(await text(output.end()), "token [secret] ok\r50% [secret]\n");
    }
  });
});
