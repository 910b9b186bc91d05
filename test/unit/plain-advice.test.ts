import assert from "node:assert/strict";
import { addressed, adviseOn } from "../../cli/advice";

describe("advice on a stack of plain pulumi", () => {
  it("names Pulumi's commands for a change, and the cluster for a look", () => {
    adviseOn("dev", { folder: "/my repo", stack: "group/lm/dev", cluster: "lab" });
    assert.deepEqual(
      addressed("muster up --queue\nmuster down\nmuster logs -f\nmuster doctor\n  muster down").split("\n"),
      [
        "pulumi up --cwd '/my repo' --stack group/lm/dev --config muster:queue=true",
        "pulumi destroy --cwd '/my repo' --stack group/lm/dev",
        "muster logs --stack dev --cluster lab -f",
        "muster doctor",
        "  muster down",
      ],
    );
  });
});
