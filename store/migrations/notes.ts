import * as fs from "node:fs";
import * as path from "node:path";
import { installSteps, onMarked } from "../../host/kit";
import { quote } from "../../host/shell";

// Format 2 has the run's state in files named daemon.*, and format 1 has helpers of its own in place of the daemon.

const NOTES =
  "watch duties recovering due starting setbacks ending leaving retired ticket trouble trying machines errand process";
const STALE_STEP = "This step was stored by an earlier release. Run up with --rerun, or give muster:rerun a new value.";

type Note = Readonly<Record<string, unknown>> | undefined;

function noteIn(work: string, name: string): Note {
  try {
    return JSON.parse(fs.readFileSync(path.join(work, `daemon.${name}`), "utf8")) as Note;
  } catch {
    return undefined;
  }
}

/** Only for a folder that has no record of the run's state. */
export function isOfEarlierRelease(work: string): boolean {
  return ["controller.sh", "daemon.process"].some((name) => fs.existsSync(path.join(work, name)));
}

/** As this release would have stored it, and not yet checked. It changes nothing. */
export function stateFromNotes(work: string): unknown {
  const watch = noteIn(work, "watch");
  const run = (watch?.run as Note)?.id;
  const ofRun = (name: string): Note => [noteIn(work, name)].find((note) => note && note.run === run);
  const ending = ofRun("ending");
  const recovering = ofRun("recovering");
  const phase = ending
    ? { ...ending, name: ending.isCollected ? "collected" : "ended", failedCopies: 0 }
    : { ...recovering, name: recovering ? "recovering" : "running" };
  return {
    format: 1,
    starting: noteIn(work, "starting"),
    ticket: noteIn(work, "ticket"),
    unstarted: ending ? undefined : noteIn(work, "ending"),
    launched: watch && {
      ...watch,
      sites: [watch.sites, (watch.run as Note)?.joiners ?? []].flat(),
      phase,
      failures: ofRun("setbacks"),
      checkpointTrouble: ofRun("trouble")?.why,
    },
    policy: noteIn(work, "duties"),
    teardown: noteIn(work, "leaving"),
    retired: noteIn(work, "retired"),
    operation: noteIn(work, "errand") && "unlock",
  };
}

/** Once the record has been written. Whatever goes by the notes is stopped or replaced. */
export function retireNotes(work: string): void {
  for (const name of NOTES.split(" ")) fs.rmSync(path.join(work, `daemon.${name}`), { force: true });
  installSteps(work);
  // Not their descendants, since this may be an operation that the daemon has begun.
  onMarked(
    "MUSTER_OWNER",
    work,
    'for scope in daemon listener watcher; do find_marked $scope/; kill -KILL "${marked[@]}"; done',
  );
  // A step of format 1 loads only this file.
  fs.writeFileSync(path.join(work, "controller.sh"), `echo ${quote(STALE_STEP)}; exit 1\n`);
}

/** For a step that an earlier release's scripts have called, with the work folder among its arguments. Later steps get ours. */
export function replaceStaleSteps(args: readonly string[]): void {
  for (const work of args) if (path.isAbsolute(work) && isOfEarlierRelease(work)) installSteps(work);
}
