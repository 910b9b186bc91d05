import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import * as yaml from "yaml";
import { urnsOfCluster } from "../../daemon/operations";
import { claimResults } from "../../store/results/results-name";
import { isSameProject, ownerIn, projectOf } from "../../store/project/owner";
import { slug } from "../../plan/names";
import { ok, ROOT, run, scratch } from "../support/process";

describe("a stack's project", () => {
  let top;
  const at = (name) => path.join(top, name);
  const ownerOf = (file) => ownerIn(projectOf(at(file)), at(file));
  beforeEach(() => {
    const files = ["a/cluster.yaml", "a/configs/big.yaml", "b/cluster.yaml", "loose/x.yaml", ".git/HEAD"];
    top = fs.realpathSync(scratch(Object.fromEntries(files.map((file) => [file, "the same"]))));
  });

  it("is the nearest folder with a cluster file, or else the repo", () => {
    const tops = ["a/configs/big.yaml", "b/cluster.yaml", "loose/x.yaml"].map((file) => projectOf(at(file)));
    assert.deepEqual(tops, [at("a"), at("b"), top]);
  });

  it("is known after a rename with an edit, but is never its twin or a copy", () => {
    const was = ownerOf("a/cluster.yaml");
    fs.renameSync(at("a"), at("renamed"));
    fs.writeFileSync(at("renamed/cluster.yaml"), "edited");
    assert.ok(isSameProject(was, ownerOf("renamed/cluster.yaml")));
    assert.ok(!isSameProject(was, ownerOf("b/cluster.yaml")));
    fs.cpSync(at("b"), at("clone"), { recursive: true });
    assert.ok(!isSameProject(was, ownerOf("clone/cluster.yaml")));
  });

  it("follows its file out of the folder, and no later copy of that", () => {
    const was = ownerOf("a/cluster.yaml");
    fs.renameSync(at("a/cluster.yaml"), at("loose/cluster.yaml"));
    const follows = ["loose/cluster.yaml", "b/cluster.yaml"].map((file) => isSameProject(was, ownerOf(file)));
    assert.deepEqual(follows, [true, false]);
  });

  it("shares its results with no other project, program, cluster or name, and finds them again", () => {
    const place = { folder: top, run: { results: "out" } } as never;
    const [a, long] = [ownerOf("a/cluster.yaml"), "x".repeat(70)];
    const tenants = [
      { ...a, stack: "owners-test" },
      { ...ownerOf("b/cluster.yaml"), stack: "owners-test" },
      { ...a, stack: "owners-test", plain: { program: "p", cluster: "one" } },
      { ...a, stack: "owners-test", plain: { program: "p", cluster: "two" } },
      { ...a, stack: "owners-test", plain: { program: "q", cluster: "one" } },
      { ...a, stack: long },
      { ...a, stack: slug(long) },
    ];
    // Results that nobody has noted go to the first.
    fs.mkdirSync(at("out/owners-test"), { recursive: true });
    const names = tenants.map((owner) => claimResults(owner, place));
    assert.deepEqual(names, [
      ...["", "@2", "@3", "@4", "@5"].map((end) => `owners-test${end}`),
      slug(long),
      `${slug(long)}@2`,
    ]);
    assert.deepEqual(
      tenants.toReversed().map((owner) => claimResults(owner, place)),
      names.toReversed(),
    );
    assert.equal(claimResults(tenants[1], place, at("out/owners-test")), "owners-test", "a stack that is up stays put");
  });
});

it("a stack's config loses no key that two commands set at once", async () => {
  const env = { ...process.env, XDG_DATA_HOME: scratch(), PULUMI_BACKEND_URL: undefined };
  const script = (name) =>
    `for (let n = 0; n < 60; n++) require("./store/stack-config").configure("s", { ["${name}" + n]: n })`;
  const start = (name) => run(process.execPath, ["--require", "tsx/cjs", "-e", script(name)], { cwd: ROOT, env });
  await Promise.all(["a", "b"].map((name) => ok(start(name))));
  const { config } = yaml.parse(fs.readFileSync(`${env.XDG_DATA_HOME}/muster/stacks/Pulumi.s.yaml`, "utf8"));
  assert.equal(Object.keys(config).length, 120);
});

describe("what on_end destroys under plain pulumi", () => {
  it("is the cluster, and no resource or cluster beside it", () => {
    const cluster = (name) => ({ urn: `u::${name}`, type: "muster:index:Cluster", parent: "stack" });
    const step = (name, parent) => ({ urn: `u::${name}`, type: "command:local:Command", parent });
    const resources = [
      ...[cluster("lab"), cluster("lab-big"), step("lab-own", "stack")],
      ...[step("lab-run", "u::lab"), step("lab-launch", "u::lab-run"), step("lab-big-ledger", "u::lab-big")],
    ];
    assert.deepEqual(urnsOfCluster("lab", resources), ["u::lab", "u::lab-run", "u::lab-launch"]);
  });
});
