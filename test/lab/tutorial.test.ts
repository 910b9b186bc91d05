import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { openPage } from "../support/browser";
import { describeInLab } from "../support/lab";
import { ok, ROOT } from "../support/process";
import { giveGpus, useIndex, withTorch } from "../support/python";
import { scenario } from "../support/scenario";

const SECTIONS = readFileSync(`${ROOT}/docs/tutorial.md`, "utf8").split(/^## /m).slice(1);

const HOSTS = ["node1", "node2"];

describeInLab("the tutorial", 2, (lab) => {
  const type = (script) =>
    ok(lab.shell("desk", `set -e; PATH=~/muster/bin:$PATH; [ ! -d sums ] || cd sums\n${script}`));

  /** A line that the page shows may differ in its measured numbers and its spacing, and has "..." where it is cut. */
  function assertShown(sample, output) {
    for (const line of sample
      .trimEnd()
      .split("\n")
      .filter((each) => each !== "...")) {
      const pattern = line
        .replace(/ \.\.\.$/, "")
        .replace(/[[\]().+]/g, "\\$&")
        .replace(/\d+\\\.\d+|\d+(?= s )|\b[\da-f]{8}\b/g, "[\\da-f.e-]+")
        .replace(/ +/g, " +");
      assert.match(output, new RegExp(`^${pattern}`, "m"));
    }
  }

  scenario("works as it is written", (stage) => {
    stage("two hosts with two GPUs each", async () => {
      await useIndex(lab, HOSTS, withTorch(lab));
      for (const host of HOSTS) await giveGpus(lab, host, 2);
      await lab.ask("desk", `ln -s ${lab.checkout} muster`);
    });

    for (const section of SECTIONS)
      stage(section.split("\n")[0], async () => {
        let output = "";
        for (const [, language, text] of section.matchAll(/^```(\w+)\n([^]*?)^```/gm)) {
          if (language === "sh") ({ output } = await type(text));
          else assertShown(text, output);
        }
      });

    stage("has used both hosts, and leaves the results here and nothing there", async () => {
      const runs = JSON.parse((await type("muster runs --json")).stdout);
      assert.deepEqual(
        runs.map(({ number, state }) => `${number} ${state}`),
        [4, 3, 2, 1].map((number) => `${number} succeeded`),
      );
      assert.deepEqual([...new Set(runs.flatMap(({ hosts }) => hosts))].sort(), HOSTS);
      const printed = /loss (.*)/.exec((await type("muster logs --run 2")).stdout)[1];
      assert.equal(runs[2].metrics.loss.toFixed(4), printed);
      for (const host of ["desk", ...HOSTS]) assert.equal(await lab.ask(host, "find . -name .muster"), "");
    });

    stage("its report can be read on a laptop and on a phone", () =>
      openPage(lab.home("desk", "sums/runs-report.html"), async (page) => {
        const plot = page.locator(".plot").first();
        for (const [width, least] of [
          [1280, 600],
          [375, 260],
        ]) {
          await page.setViewportSize({ width, height: 800 });
          assert.ok((await plot.boundingBox()).width > least);
          assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width);
        }
        assert.equal(await plot.locator("polyline:visible").count(), 2);
        await plot.locator(".strip").last().hover();
        assert.match(
          await plot.locator(".values:visible").innerText(),
          /^[\d.]+ 5 lr=1e-4 seed=1 step 300\n[\d.]+ 2 lr=1e-2/,
        );
        await page.getByLabel("log scale").first().check();
        assert.deepEqual(
          [await plot.locator(".log polyline:visible").count(), await plot.locator(".linear polyline:visible").count()],
          [2, 0],
        );
      }),
    );
  });
});
