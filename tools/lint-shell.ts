// Runs shellcheck on each bundle of scripts as a whole, with the variables that its callers set. So it finds a variable that
// nothing sets, and one that nothing reads.
import { readdirSync } from "node:fs";
import { programsInKit } from "../host/kit";
import { runProgramSync } from "../host/program";
import { AWAITED, rowOf, VERBS, WORKER, type Verb } from "../host/protocol";
import { PACKAGE_ROOT } from "../host/shell";

const verbs = Object.keys(VERBS) as Verb[];
const inFolder = (folder: string): string[] =>
  readdirSync(`${PACKAGE_ROOT}/host/scripts/${folder}`).flatMap((file) =>
    file.endsWith(".sh") ? `${folder}/${file}` : [],
  );

const BUNDLES = [
  {
    files: ["seal.sh", "deadline.sh", ...inFolder("worker")],
    given: [
      ...verbs.flatMap((verb) => Object.keys(rowOf(verb).settings ?? {})),
      ...Object.keys({ ...WORKER, ...AWAITED }),
      // From kit.ts and call.ts.
      "muster_version",
      "kit",
      "folder",
      "settings",
      "progress",
      ...programsInKit().map(([variable]) => variable),
      // From the controller's steps.
      "ray_token",
      "asks_token",
      "resolutions",
      "is_resent",
      "is_unsent",
      "uv_sent",
      "uv_offered",
    ],
  },
  {
    files: ["seal.sh", "deadline.sh", ...inFolder("controller")],
    given: [
      ...["release", "node_down", "remove_part", "stop_runs"].map((verb) => `seconds_${verb}`),
      // From kit.ts and ssh.ts.
      ..."shared_options call_options sealed_bash opening work sealing rescue muster_down muster_steps".split(" "),
      ..."muster_route muster_ssh muster_opening muster_far_path muster_node".split(" "),
      // From the steps.
      ..."name names sites settings results muster_unsealed".split(" "),
    ],
  },
];

for (const { files, given } of BUNDLES) {
  const input = [
    "#!/bin/bash",
    `read -r ${[...new Set(given)].join(" ")}`,
    `export ${[...new Set(given)].join(" ")}`,
    ...files.map((file) => `. host/scripts/${file}`),
  ].join("\n");
  const flags = ["--external-sources", "--check-sourced", "--include=SC2154,SC2034", "--format=gcc", "-"];
  const { status, stdout, stderr } = runProgramSync("shellcheck", flags, { cwd: PACKAGE_ROOT, input });
  process.stdout.write(stdout + stderr);
  if (status !== 0) process.exitCode = 1;
}
