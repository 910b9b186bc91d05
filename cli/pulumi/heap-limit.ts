/**
 * The engine's heap swells with the copy of the state that it writes at each step, though little of it stays in use.
 * This soft limit has Go collect it in time. A cloud's plugin would inherit the limit, and may need more.
 */
export function heapLimit(clouds: readonly string[]): NodeJS.ProcessEnv {
  return clouds.length > 0 || process.env.GOMEMLIMIT ? {} : { GOMEMLIMIT: "512MiB", muster_limits_heap: "1" };
}
