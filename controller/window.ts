/** A worker's word on which publish it holds. */
export interface Hello {
  readonly worker: string;
  readonly nonce: string | undefined;
}

/**
 * Why each worker is refused. Hellos are held against the published nonce and never against each other, so a
 * stale worker is the one that gets named, whenever it arrives.
 */
export function refusals(published: string, hellos: readonly Hello[]): string[] {
  return hellos
    .filter(({ nonce }) => nonce !== published)
    .map(
      ({ worker, nonce }) =>
        `${worker} is refused: it holds ${nonce ? `run ${nonce}` : "no run"}, and the published run is ${published}.`,
    );
}
