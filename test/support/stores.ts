// The collector and the hosts' scripts, on folders of this machine that stand for hosts.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { call } from "../../host/call";
import { succeeded } from "../../host/program";
import { collectRulesOf, ruleSettings } from "../../plan/collect-rules";
import { collectOutputs, verdictsOn } from "../../run/outputs/collect";
import { notesIn } from "../../store/results/notes";
import { load } from "./files";
import { withKit } from "./kit";
import { ok, run, scratch, writeFiles } from "./process";
import { contentsOf, namesIn } from "./results";

export const fileWith = (keys) => `provider: {head_ip: h}\nrun: ${JSON.stringify(keys)}`;

export class Host {
  root = scratch();
  site;

  constructor(name = "h") {
    this.site = { name, id: name, folder: `${this.root}/.muster/s/${name}/id`, here: "*", ssh: [] };
  }

  async claim(keys) {
    succeeded(await call(this.site, "claim", ruleSettings(collectRulesOf(load(fileWith(keys))))));
    return this;
  }

  /** Builds a run from a source with one script and one data file, and has `script` do what its rank would. */
  async run(id, script, cwd = ".", build = "fresh_tree") {
    const base = this.site.folder;
    const folder = `${base}/runs/${id}/w-0`;
    writeFiles(`${base}/source`, { "train.py": "code", "data/set": "data" });
    await ok(withKit(`${build} && record_baseline`, { run: folder, folder: base, base, cwd }));
    writeFiles(folder, { built: "", cwd });
    writeFiles(folder, { started: "", over: "", "rank-0.log": "said", "rank-0.exit": "0 0 exited 1700000000" });
    writeFiles(this.site.folder, { current: `${id}\n`, "last-built.w-0": `${id}\n` });
    return this.exec(id, script, cwd);
  }

  async exec(id, script, cwd = ".") {
    const env = { ...process.env, OUT: `${this.site.folder}/output` };
    fs.mkdirSync(env.OUT, { recursive: true });
    const put = 'put() { for name; do mkdir -p -- "$(dirname -- "$name")" && echo "${name##*/}" >"$name"; done; }';
    await ok(run("bash", ["-ec", `${put}\n${script}`], { cwd: `${this.site.folder}/runs/${id}/w-0/tree/${cwd}`, env }));
    return this;
  }
}

export class Desk {
  work = scratch();
  results = scratch();

  async collect(hosts, more = {}) {
    const { work, results } = this;
    const sites = hosts.map(({ site }) => site);
    assert.deepEqual((await collectOutputs({ work, results, sites, operation: "op", ...more })).failures, []);
    return this;
  }

  release({ site }) {
    return call(site, "release", { verdicts: verdictsOn(this.work, site, "op") });
  }

  /** What a host does before the run `id` starts there. */
  guard({ site }, id) {
    return withKit("guard_outputs", { folder: site.folder, nonce: id, verdicts: verdictsOn(this.work, site, "op") });
  }

  files(id = "a1") {
    return contentsOf(`${this.results}/${id}/h`);
  }

  notes(id = "a1") {
    return notesIn(`${this.results}/${id}`).join("\n");
  }
}

export async function collected(keys, script, cwd?) {
  const host = await (await new Host().claim(keys)).run("a1", script, cwd);
  const desk = await new Desk().collect([host]);
  return { host, desk, files: contentsOf(`${desk.results}/a1/h`), names: namesIn(`${desk.results}/a1/h`) };
}
