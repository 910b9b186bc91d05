import { spawn, type ChildProcess } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { isDeepStrictEqual } from "node:util";
import type { provider } from "@pulumi/pulumi";
import { nameIn, reveal, typeIn } from "./internals/deployment";

export const COMMAND_PLUGIN_VERSION = "1.2.1";

type Properties = Readonly<Record<string, unknown>>;

interface Command {
  readonly create?: string;
  readonly update?: string;
  readonly delete?: string;
  readonly interpreter?: readonly string[];
  readonly dir?: string;
  readonly environment?: Readonly<Record<string, string>>;
  readonly stdin?: string;
  readonly logging?: "stdout" | "stderr" | "stdoutAndStderr" | "none";
  readonly addPreviousOutputInEnv?: boolean;
  readonly stdout?: string;
  readonly stderr?: string;
}

const TYPE = "command:local:Command";
const INPUTS = [
  "create",
  "update",
  "delete",
  "interpreter",
  "dir",
  "environment",
  "stdin",
  "logging",
  "addPreviousOutputInEnv",
  "triggers",
];

/** `command:local:Command` as the official plugin serves it, for machines that cannot download that. */
export class LocalCommandProvider implements provider.Provider {
  readonly version = COMMAND_PLUGIN_VERSION;
  private readonly running = new Set<ChildProcess>();

  constructor(private readonly showStatus: (urn: string, line: string) => void) {}

  check(urn: string, _olds: Properties, news: Properties): Promise<provider.CheckResult> {
    const type = typeIn(urn);
    const needs = "needs the official command plugin; muster's own provider does not implement it";
    const failures =
      type === TYPE
        ? Object.keys(news)
            .filter((key) => !INPUTS.includes(key))
            .map((property) => ({ property, reason: `${property} ${needs}` }))
        : [{ property: "", reason: `${String(type)} ${needs}` }];
    return Promise.resolve({ inputs: news, failures });
  }

  diff(_id: string, _urn: string, olds: Properties, news: Properties): Promise<provider.DiffResult> {
    const changed = INPUTS.filter((key) => !isDeepStrictEqual(reveal(olds[key]), reveal(news[key])));
    return Promise.resolve({ changes: changed.length > 0, replaces: changed.filter((key) => key === "triggers") });
  }

  async create(urn: string, inputs: Properties): Promise<provider.CreateResult> {
    const command = reveal(inputs) as Command;
    const id = nameIn(urn) + randomBytes(4).toString("hex");
    return { id, outs: { ...inputs, ...(await this.run(urn, command.create, command)) } };
  }

  async update(_id: string, urn: string, olds: Properties, news: Properties): Promise<provider.UpdateResult> {
    const command = reveal({ ...news, stdout: olds.stdout, stderr: olds.stderr }) as Command;
    return { outs: { ...news, ...(await this.run(urn, command.update ?? command.create, command)) } };
  }

  async delete(_id: string, urn: string, state: Properties): Promise<void> {
    const command = reveal(state) as Command;
    await this.run(urn, command.delete, command);
  }

  /** Like the official plugin, it kills only its direct children. */
  cancel(): Promise<void> {
    for (const child of this.running) child.kill("SIGKILL");
    return Promise.resolve();
  }

  private async run(
    urn: string,
    text: string | undefined,
    command: Command,
  ): Promise<{ stdout: string; stderr: string }> {
    if (text === undefined) return { stdout: command.stdout ?? "", stderr: command.stderr ?? "" };
    const [program = "/bin/sh", ...args] = command.interpreter?.length ? command.interpreter : ["/bin/sh", "-c"];
    const env = { ...process.env, ...command.environment };
    if (command.addPreviousOutputInEnv !== false) {
      if (command.stdout) env.PULUMI_COMMAND_STDOUT = command.stdout;
      if (command.stderr) env.PULUMI_COMMAND_STDERR = command.stderr;
    }
    const child = spawn(program, [...args, text], { cwd: command.dir, env });
    // A command need not read its input.
    child.stdin.on("error", () => undefined).end(command.stdin);

    const output = { stdout: "", stderr: "", both: "" };
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream].setEncoding("utf8").on("data", (chunk: string) => {
        output[stream] += chunk;
        output.both += chunk;
      });
      if ([undefined, "stdoutAndStderr", stream].includes(command.logging)) {
        createInterface(child[stream]).on("line", (line) => this.showStatus(urn, line));
      }
    }
    this.running.add(child);
    const [status, signal] = (await once(child, "close").finally(() => this.running.delete(child))) as [
      number | null,
      string | null,
    ];
    if (status === 0) return { stdout: output.stdout.replace(/\n$/, ""), stderr: output.stderr.replace(/\n$/, "") };
    const how = status === null ? `signal: ${String(signal)}` : `exit status ${status}`;
    throw new Error(`${how}: running ${JSON.stringify(text)}:\n${output.both}`);
  }
}
