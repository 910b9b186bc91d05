/** Milliseconds on a clock that nobody can set. This machine's processes share it until the next boot. */
export function monotonic(): number {
  return Number(process.hrtime.bigint() / 1_000_000n);
}
