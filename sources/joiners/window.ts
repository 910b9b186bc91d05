// The join window, as a pure state machine. Times are in seconds since it opened.

export interface WindowRules {
  /** The published nonce. Without one, the first worker that has one sets it. */
  readonly nonce?: string;
  readonly quorum: number;
  readonly target?: number;
  readonly timeoutSeconds: number;
  readonly capSeconds: number;
  readonly start: "auto" | "manual" | "hybrid";
  /** Workers that the file does not list may join. */
  readonly discovery: boolean;
}

export interface WindowSeat {
  readonly name: string;
  /** One process of `muster join`. A listed worker has none, and never loses its seat. */
  readonly session?: string;
  readonly nonce?: string;
  readonly ranks: number;
}

export interface Window {
  readonly phase: "open" | "formed" | "failed";
  /** In rank order. */
  readonly seats: readonly (WindowSeat & { readonly heardAt: number })[];
}

export type WindowEvent =
  | { readonly kind: "hello"; readonly seat: WindowSeat }
  | { readonly kind: "leave"; readonly session: string }
  | { readonly kind: "start" }
  | { readonly kind: "tick" };

/** A joiner says hello again every second. */
export const LEASE_SECONDS = 6;

export function openWindow(listed: readonly WindowSeat[]): Window {
  return { phase: "open", seats: listed.map((seat) => ({ ...seat, heardAt: 0 })) };
}

export function joinedRanks({ seats }: Window): number {
  return seats.reduce((sum, { ranks }) => sum + ranks, 0);
}

/** The window after an event, and why the event was refused if it was. A refusal affects nobody else. */
export function advanceWindow(
  rules: WindowRules,
  before: Window,
  event: WindowEvent,
  at: number,
): { window: Window; refusal?: string } {
  if (before.phase !== "open")
    return { window: before, refusal: event.kind === "tick" ? undefined : "the window has closed" };
  const own = event.kind === "hello" ? event.seat.session : event.kind === "leave" ? event.session : undefined;
  const others = before.seats.filter(
    ({ session, heardAt }) => session === undefined || (session !== own && at - heardAt <= LEASE_SECONDS),
  );
  let seats: Window["seats"] = others;
  let refusal: string | undefined;
  if (event.kind === "hello") {
    refusal = whyRefused(rules, others, event.seat);
    const place = before.seats
      .filter((seat) => others.includes(seat) || seat.session === own)
      .findIndex(({ session }) => session === own);
    if (!refusal) seats = others.toSpliced(place < 0 ? others.length : place, 0, { ...event.seat, heardAt: at });
  }
  const ranks = joinedRanks({ phase: "open", seats });
  const hasQuorum = ranks >= Math.max(1, rules.quorum);
  if (event.kind === "start" && rules.start === "auto") refusal = "join.start is auto, so the window closes by itself";
  else if (event.kind === "start" && !hasQuorum)
    refusal = `${ranks} of the quorum of ${rules.quorum} ranks have joined`;

  const isDue = rules.start !== "manual" && (ranks >= (rules.target ?? Infinity) || at >= rules.timeoutSeconds);
  const closes = hasQuorum && (isDue || (event.kind === "start" && !refusal));
  return { window: { phase: closes ? "formed" : at >= rules.capSeconds ? "failed" : "open", seats }, refusal };
}

function whyRefused(
  rules: WindowRules,
  seated: readonly WindowSeat[],
  { name, nonce }: WindowSeat,
): string | undefined {
  if (!rules.discovery) return "the file has no controller.join.discovery";
  const expected = rules.nonce ?? seated.find((seat) => seat.nonce !== undefined)?.nonce;
  if (nonce !== undefined && expected !== undefined && nonce !== expected) return stale(nonce, expected);
  return seated.some((seat) => seat.name === name) ? `a worker named ${name} has joined already` : undefined;
}

function stale(held: string | undefined, published: string): string {
  return `it holds ${held ? `run ${held}` : "no run"}, and the published run is ${published}`;
}

/** Why each listed worker is refused. It was sent the published run, so it must hold just that. */
export function refusals(
  published: string,
  hellos: readonly { worker: string; nonce: string | undefined }[],
): string[] {
  return hellos
    .filter(({ nonce }) => nonce !== published)
    .map(({ worker, nonce }) => `${worker} is refused: ${stale(nonce, published)}.`);
}
