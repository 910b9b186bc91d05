import * as path from "node:path";
import { LocalWorkspace, PulumiCommand, Stack, type EngineEvent } from "@pulumi/pulumi/automation";
import { stripVTControlCharacters } from "node:util";
import { messageOf, UserError } from "../config/problems";

export interface Automated {
  readonly engine: string;
  readonly project: string;
  readonly env: NodeJS.ProcessEnv;
  readonly stack: string;
  readonly configFile: string;
  readonly parallel: number;
}

/** The reason of `interrupt` is a signal's name. @throws UserError with the operation's errors. */
export async function automate(operation: "up" | "destroy", target: Automated, interrupt: AbortSignal): Promise<void> {
  const { engine, project, stack: name, configFile, parallel } = target;
  // The API takes an engine that is not on PATH by the folder above its bin.
  const root = path.basename(path.dirname(engine)) === "bin" ? path.dirname(path.dirname(engine)) : undefined;
  const envVars = target.env as Record<string, string>;
  const errors: string[] = [];
  const onEvent = ({ diagnosticEvent: said }: EngineEvent): void => {
    if (said?.severity === "error")
      errors.push(stripVTControlCharacters(said.message.replace(/<\{%.*?%\}>/g, "")).trim());
  };
  const passedOn = new AbortController();
  const passOn = (): void => {
    // The terminal sends Ctrl-C to Pulumi as well, and a second one would end it before it had saved its state.
    if (interrupt.reason !== "SIGINT") passedOn.abort();
  };
  interrupt.addEventListener("abort", passOn);
  try {
    const pulumiCommand = await PulumiCommand.get({ root, skipVersionCheck: true });
    const stack = await Stack.select(name, await LocalWorkspace.create({ workDir: project, envVars, pulumiCommand }));
    interrupt.throwIfAborted();
    const options = {
      configFile,
      parallel,
      onEvent,
      signal: passedOn.signal,
      color: "never",
      showSecrets: false,
    } as const;
    // One cloud's refusal must not spare the other's VMs.
    await (operation === "up" ? stack.up(options) : stack.destroy({ ...options, continueOnError: true }));
  } catch (error) {
    throw new UserError(errors.join("\n") || messageOf(error));
  } finally {
    interrupt.removeEventListener("abort", passOn);
  }
}
