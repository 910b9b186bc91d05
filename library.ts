export { AwsNodes } from "./components/cloud/aws/nodes";
export { Cluster } from "./components/cluster";
export type { ClusterArgs } from "./components/shared/cluster-args";
export { GcpNodes } from "./components/cloud/gcp/nodes";
export { Manifest } from "./components/manifest";
export type * from "./components/shared/spec";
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
export type { RunManifest } from "./store/source/manifest-file";
export { ClusterConfig, type JoinWindow } from "./plan/cluster-config";
export { encodeEnvelope, type Envelope } from "./plan/envelope";
export type { RankRow } from "./plan/layout";
