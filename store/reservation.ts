import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { dataFolder } from "../host/folders";
import { exclusivelySync } from "../host/lock";
import { isAlive, ownIdentity } from "../host/process-identity";

// A `muster run` reserves its stack for as long as it lives, since the state shows a run only once that has started.

export interface Reservation {
  readonly token: string;
  /** The command's identity, which is undefined once that has ended. */
  readonly holder?: string;
  /** The run that the stack had then. While it still has, the command has yet to start its own. */
  readonly before?: string;
}

export const reservationFile = (stack: string): string => path.join(dataFolder(), "reserved", `${stack}.json`);

function stored(stack: string): Reservation | undefined {
  try {
    return JSON.parse(fs.readFileSync(reservationFile(stack), "utf8")) as Reservation;
  } catch {
    return undefined;
  }
}

export function lastReservation(stack: string): Reservation | undefined {
  const last = stored(stack);
  return last?.holder === undefined || isAlive(last.holder) ? last : { token: last.token };
}

/** False if anyone has reserved the stack since `last` was read, so that what was seen of it may no longer hold. */
export function reserve(stack: string, last: Reservation | undefined, before: string | undefined): boolean {
  const token = randomUUID();
  const write = (reservation: Reservation): void =>
    writeFileAtomic.sync(reservationFile(stack), JSON.stringify(reservation), { fsync: false });
  return exclusivelySync(reservationFile(stack), () => {
    if (stored(stack)?.token !== last?.token) return false;
    write({ token, holder: ownIdentity(), before });
    return true;
  });
}

/** For a process that goes on to other runs. */
export function unreserve(stack: string): void {
  exclusivelySync(reservationFile(stack), () => {
    if (stored(stack)?.holder === ownIdentity())
      writeFileAtomic.sync(reservationFile(stack), JSON.stringify({ token: randomUUID() }), { fsync: false });
  });
}
