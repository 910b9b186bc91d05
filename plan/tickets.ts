import type { Records } from "./records";

// The queue on one host, as tickets.sh lists it. Any user may have written a ticket, so one that is not well formed is none.

export interface Ticket {
  /** Its stack's. */
  readonly id: string;
  /** One more than the highest that its controller saw on any of its hosts, so no clock has a say in the order. */
  readonly number: number;
  readonly stack: string;
  readonly user: string;
  /** How many GPUs it waits for, on all its hosts. */
  readonly count: number;
  readonly vendor: string;
  /** Those of this host that it could use. It keeps later tickets off them. */
  readonly gpus: readonly number[];
  /** Its turn has come, and it holds its GPUs. */
  readonly isGranted: boolean;
  readonly waitedSeconds: number;
}

export type Place = Pick<Ticket, "id" | "number">;

const NAME =
  /^(\S{1,64}) muster-ticket,(\w{1,32}),(\d{1,15}),([\w.+-]{1,100}),(\d{1,7}),(nvidia|amd),(granted-\d+|(?:\d{1,3}(?:\+\d{1,3})*)?),(\d{1,12})$/;

// Far below the largest that can be written, so that there is always a next one.
const HIGHEST_NUMBER = 1e12;

export function inOrder(a: Place, b: Place): number {
  return a.number - b.number || (a.id < b.id ? -1 : Number(a.id > b.id));
}

/** From the first in line. */
export function ticketsIn(probe: Records): Ticket[] {
  const tickets = probe.all("ticket").flatMap((line): Ticket[] => {
    const [, user, id = "", number, stack = "", count, vendor = "", wanted = "", since] = NAME.exec(line) ?? [];
    if (user === undefined) return [];
    const isGranted = wanted.startsWith("granted");
    const gpus = isGranted || wanted === "" ? [] : wanted.split("+").map(Number);
    const waitedSeconds = Math.max(0, Number(probe.one("clock")) - Number(since));
    return [{ id, number: Number(number), stack, user, count: Number(count), vendor, gpus, isGranted, waitedSeconds }];
  });
  return tickets.sort(inOrder);
}

export function nextNumber(probes: Iterable<Records>): number {
  const numbers = [...probes]
    .flatMap((probe) => probe.all("issued"))
    .map((name) => Number(NAME.exec(`- ${name}`)?.[3] ?? 0));
  return 1 + numbers.reduce((highest, number) => (number < HIGHEST_NUMBER ? Math.max(highest, number) : highest), 0);
}

/** The other stacks' tickets that come before the probing stack's own. All do, if it has none. */
export function ticketsAhead(probe: Records): Ticket[] {
  const tickets = ticketsIn(probe).filter(({ number }) => number <= HIGHEST_NUMBER);
  const id = probe.one("stack");
  const own = tickets.find((ticket) => ticket.id === id);
  return tickets.filter((ticket) => ticket.id !== id && (!own || inOrder(ticket, own) < 0));
}

/** Of the probing stack's own ticket, which its host keeps alive for a run that waits there. */
export function ownPlaceIn(probes: Iterable<Records>): { number: number; since: number } | undefined {
  const [own] = [...probes].flatMap((probe) => ticketsIn(probe).filter(({ id }) => id === probe.one("stack")));
  return own && { number: own.number, since: Date.now() - own.waitedSeconds * 1000 };
}
