import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import type { Lab } from "./lab";
import { eventually, ROOT, writeFiles } from "./process";

export const COMPUTE = ["node2", "node3"];

// The waits are far shorter than a site's.
const SLURM_CONF = `ClusterName=site
SlurmctldHost=node1
StateSaveLocation=/run/site/state
SlurmdSpoolDir=/run/site/spool
SlurmctldLogFile=/var/log/slurm.log
SlurmdLogFile=/var/log/slurm.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=500
GresTypes=gpu
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
SlurmdTimeout=20
KillWait=30
SchedulerParameters=sched_interval=2
AuthInfo=cred_expire=10
NodeName=node[2-3] CPUs=8 RealMemory=16000 Gres=gpu:t4:2
PartitionName=gpu Nodes=ALL Default=YES MaxTime=12:00:00 PriorityTier=1
PartitionName=first Nodes=ALL PriorityTier=2 PreemptMode=OFF
`;

/**
 * Makes a lab of three nodes a cluster, whose login node is node1. The others have two stand-in GPUs each, take no ssh,
 * and cannot write to the home folder. All see $SCRATCH. The module NAME/1 puts SHARED/modules/NAME on PATH.
 */
export async function startSlurm(lab: Lab) {
  const { shared } = lab;
  writeFiles(`${shared}/site`, {
    "slurm.conf": SLURM_CONF,
    "gres.conf": "Name=gpu Type=t4 File=/run/site/gpu[0-1]\n",
    "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
    key: randomBytes(64).toString("hex"),
    "node.sh": fs.readFileSync(`${ROOT}/test/lab/slurm-node.sh`, "utf8"),
    "bin/squeue": `#!/bin/bash\necho "$HOSTNAME $*" >>${shared}/asked\nexec /usr/bin/squeue "$@"`,
    profile: `export SCRATCH=${shared}/scratch PATH=${shared}/site/bin:$PATH
module() { shift; for each; do [ -d "${shared}/modules/\${each%/1}" ] && PATH=${shared}/modules/\${each%/1}:$PATH || { echo "no module $each" >&2; return 1; }; done; }`,
  });
  await lab.ask("node1", `mkdir ${shared}/{scratch,modules}; : >${shared}/asked`);
  await Promise.all(["node1", ...COMPUTE].map((host) => lab.ask(host, `sudo bash ${shared}/site/node.sh ${shared}`)));
  await eventually(async () => assert.equal(await lab.ask("node1", "sinfo -h -p gpu -r -t idle -o %D"), "2"));
}

/** "ID STATE" for each job that is not over. */
export async function queueOf(lab: Lab) {
  return (await lab.ask("node1", "squeue -h -o '%i %T'")).split("\n").filter(Boolean);
}

/** Takes every node, from whoever has it. The result gives them back. */
export async function takeCluster(lab: Lab) {
  const id = await lab.ask("node1", "sbatch --parsable -p first -N2 --exclusive -o /dev/null --wrap 'sleep 9999'");
  await eventually(async () => assert.ok((await queueOf(lab)).includes(`${id} RUNNING`)));
  return () => lab.ask("node1", `scancel ${id}`);
}

export async function assertSiteIsClean(lab: Lab) {
  assert.deepEqual(await queueOf(lab), []);
  assert.equal(
    await lab.ask("node1", `ls -A ${lab.shared}/scratch; ls -d .muster /tmp/muster-[!t]* 2>/dev/null; :`),
    "",
  );
  for (const host of ["node1", ...COMPUTE])
    await eventually(async () => assert.deepEqual(await lab.processes(host), []));
}
