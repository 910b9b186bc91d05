export { AwsNodes } from "./components/aws-nodes";
export { Cluster, type ClusterArgs } from "./components/cluster";
export { GcpNodes } from "./components/gcp-nodes";
export { Manifest } from "./components/manifest";
export { Tunnel } from "./components/tunnel";
export type { LoadOptions } from "./config/load";
export { InputError, type Problem } from "./config/problems";
export type {
  ClusterController,
  ClusterJoin,
  ClusterSsh,
  ClusterWorker,
  LocalDevices,
  Topology,
} from "./config/topology";
export type { RunManifest } from "./controller/manifest-file";
export { ClusterConfig, type JoinWindow } from "./plan/cluster-config";
export { encodeEnvelope, type Envelope } from "./plan/envelope";
export type { RankRow } from "./plan/layout";
