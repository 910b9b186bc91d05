import { narrationIn } from "../../host/narration";
import type { EngineEvent } from "../../toolchain/internals/event-log";
import { phaseOf, subjectOf } from "../../operations/pulumi/steps";

/** A step that is under way. */
export interface Task {
  readonly phase: string;
  readonly host?: string;
  readonly since: number;
  /** Its latest narration. */
  doing?: string;
}

export interface HostProgress {
  /** The time for which its steps have run. */
  milliseconds: number;
  hasFailed: boolean;
  lastPhase: string;
}

/** How far an operation has got, by its events. */
export class Tasks {
  /** By URN, the oldest first. */
  readonly running = new Map<string, Task>();
  readonly hosts = new Map<string, HostProgress>();

  /** The result is the task that the event has begun. */
  take(event: EngineEvent, now: number): Task | undefined {
    if (!("step" in event)) {
      const task = event.kind === "status" ? this.running.get(event.urn ?? "") : undefined;
      if (task) task.doing = narrationIn(event.text) ?? task.doing;
      return undefined;
    }
    const { urn } = event.step;
    const phase = phaseOf(event.step);
    const host = subjectOf(event.step)?.host;
    if (phase === undefined) return undefined;
    const since = this.running.get(urn)?.since ?? now;
    if (host !== undefined) {
      const milliseconds = (this.hosts.get(host)?.milliseconds ?? 0) + now - since;
      const hasFailed = event.kind === "failed" || (event.kind === "done" && this.hosts.get(host)?.hasFailed === true);
      this.hosts.set(host, { milliseconds, hasFailed, lastPhase: phase });
    }
    if (event.kind === "begun") this.running.set(urn, { phase, host, since: now });
    else this.running.delete(urn);
    return this.running.get(urn);
  }
}
