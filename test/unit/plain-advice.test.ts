import assert from "node:assert/strict";
import { addressTo, commandFor } from "../../config/advice";
import { formatProblems, problemAt } from "../../config/problems";
import { adviseOnPlain } from "../../operations/stack/audience";

describe("advice", () => {
  afterEach(() => addressTo(() => ({})));

  it("on a stack of plain pulumi names Pulumi's commands for a change, and the cluster for a look", () => {
    adviseOnPlain("dev", { folder: "/my repo", stack: "group/lm/dev", cluster: "lab" });
    assert.deepEqual(
      [commandFor("up", "--queue"), commandFor("down"), commandFor("logs", "-f"), commandFor("doctor")],
      [
        "pulumi up --cwd '/my repo' --stack group/lm/dev --config muster:queue=true",
        "pulumi destroy --cwd '/my repo' --stack group/lm/dev",
        "muster logs --stack dev --cluster lab -f",
        "muster doctor",
      ],
    );
  });

  it("words one problem with keys for a file, and with options for muster run", () => {
    const fix = { kind: "GPUs held", instead: "another host", holders: ["repo"] } as const;
    const problems = [problemAt({ file: "/own.yaml", line: 3 }, "GPU 0 is held", fix)];
    assert.match(formatProblems(problems), /^\/own.yaml:3: GPU 0 is held\n {2}fix: .*run.queue.*compatible_ips/);
    addressTo(() => ({ optionsFile: "/own.yaml", neighbours: ["repo"] }));
    assert.match(formatProblems(problems), /^GPU 0 is held\n {2}fix: .*with -H\n.*--replace --stack repo/);
    assert.doesNotMatch(formatProblems(problems), /run\.|compatible_ips/);
  });
});
