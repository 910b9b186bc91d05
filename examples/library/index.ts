import { local } from "@pulumi/command";
import { Cluster } from "muster";

export = async (): Promise<Record<string, unknown>> => {
  // Any resource of yours that yields a host will do, such as a VM.
  const machine = new local.Command("machine", { create: "echo localhost" });

  const cluster = await Cluster.create("lab", {
    spec: {
      available_node_types: { trainer: { compatible_ips: [machine.stdout], local_devices: { cpu: 2 } } },
      publish: { source: "../node-sgd/train", bin: "train.mjs" },
      run: { interpreter: "node", wait: true },
    },
  });
  return { runId: cluster.runId };
};
