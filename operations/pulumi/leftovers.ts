import { onMarked } from "../../host/kit";
import { digest } from "../../plan/names";
import { stateFolder } from "../../toolchain/internals/own-backend";

// A Pulumi that is killed leaves its plugins and its steps running. They are known by a mark in their environment,
// which is kept from what runs on this machine as a host.

const MARKER = "muster_engine";

const folderOf = (stack: string): string => `engine/${digest([stateFolder(), stack])}`;

/** For an operation that holds the stack's lock. */
export function engineMark(stack: string): NodeJS.ProcessEnv {
  return { [MARKER]: `${folderOf(stack)}/` };
}

/** Only once no such operation is under way. */
export function stopLeftovers(stack: string): void {
  onMarked(MARKER, folderOf(stack), "stop_owned '' 2");
}
