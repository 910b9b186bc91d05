import { connect } from "node:net";
import { socketOf, type Site } from "./site";

/**
 * A shared connection closes after two idle minutes (see kit.ts), which a long build elsewhere would outlast.
 * A visit to its socket starts that count again. They go on for as long as this process does.
 */
export function keepConnections(sites: readonly Site[]): void {
  const visit = (site: Site): void => {
    const socket = connect(socketOf(site)).unref();
    socket.on("data", () => socket.end()).on("error", () => undefined);
  };
  setInterval(() => sites.forEach(visit), 45_000).unref();
}
