import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { describeInLab } from "../support/lab";
import { eventually, ok, ROOT } from "../support/process";
import { useIndex, withTorch } from "../support/python";
import { scenario } from "../support/scenario";

const SECTIONS = readFileSync(`${ROOT}/docs/tutorial.md`, "utf8").split(/^## /m).slice(1);

describeInLab("the tutorial", 2, (lab) => {
  const type = (script) =>
    ok(lab.shell("desk", `set -e; PATH=~/muster/bin:$PATH; [ ! -d tutorial ] || cd tutorial\n${script}`));

  // What the reader is told to do with their hands, ahead of a section's commands.
  const BY_HAND = {
    "Get a script": async () => {
      await useIndex(lab, ["node1", "node2"], withTorch(lab));
      await lab.ask("desk", `ln -s ${lab.checkout} muster`);
    },
    "Lose a host": async () => {
      await eventually(async () => assert.match((await type("muster status")).stdout, /^Checkpoint: .* old/m), 180);
      await lab.control("cut", "node1");
    },
    "Clean up": () => lab.control("heal", "node1"),
  };

  /** A line that the page shows may differ in its numbers, and ends in "..." where it is cut. */
  function assertShown(sample, output) {
    for (const line of sample.trimEnd().split("\n")) {
      const pattern = line
        .replace(/ \.\.\.$/, "")
        .replace(/[[\]().]/g, "\\$&")
        .replace(/(?<=step |loss )[\d\\.]+/g, "[\\d.]+");
      assert.match(output, new RegExp(`^${pattern}`, "m"));
    }
  }

  scenario("works as it is written", (stage) => {
    for (const section of SECTIONS)
      stage(section.split("\n")[0], async () => {
        await BY_HAND[section.split("\n")[0]]?.();
        let output = "";
        for (const [, language, text] of section.matchAll(/^```(\w+)\n([^]*?)^```/gm)) {
          if (language === "yaml") await lab.write("desk", { "tutorial/cluster.yaml": text });
          else if (language === "sh") ({ output } = await type(text));
          else assertShown(text, output);
        }
      });

    stage("leaves the results here, and nothing there", async () => {
      assert.match((await type("muster logs")).stdout, /step 390: loss/);
      assert.ok(existsSync(lab.home("desk", "tutorial/cluster-report.html")));
      for (const host of ["desk", "node1", "node2"]) assert.equal(await lab.ask(host, "find . -name .muster"), "");
    });
  });
});
