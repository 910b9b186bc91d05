// The program behind our pulumi-language-nodejs. It starts the SDK's own runner, and serves nothing else.
// It refuses what the official one refuses, so that no program runs only here.
import { spawn, type ChildProcess } from "node:child_process";
import { createRequire } from "node:module";
import * as path from "node:path";
import * as grpc from "@grpc/grpc-js";
import { LanguageRuntimeService } from "@pulumi/pulumi/proto/language_grpc_pb";
import { GetRequiredPluginsResponse, RunResponse, type RunRequest } from "@pulumi/pulumi/proto/language_pb";
import { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb";
import { parse } from "unbash";
import which from "which";
import { commandsIn } from "../config/shell-syntax";
import { messageOf } from "../config/user-error";
import { exitWithParent } from "../host/parent";

// The runner has already told the user what went wrong.
const ALREADY_REPORTED = 32;

const engineAddress = process.argv.find((arg) => /^[\d.]+:\d+$/.test(arg)) ?? "";
const programs = new Set<ChildProcess>();

const PACKAGE_MANAGERS = ["auto", "npm", "yarn", "pnpm", "bun"];

interface Options {
  readonly typescript?: boolean;
  readonly tsconfig?: string;
  readonly nodeargs?: string;
  readonly packagemanager?: string;
}

function checked(options: Readonly<Record<string, unknown>> = {}): Options {
  const types = { typescript: "boolean", tsconfig: "string", nodeargs: "string", packagemanager: "string" };
  for (const [name, type] of Object.entries(types))
    if (name in options && typeof options[name] !== type) throw new Error(`The ${name} option must be a ${type}.`);
  const { packagemanager = "auto" }: Options = options;
  if (!PACKAGE_MANAGERS.includes(packagemanager))
    throw new Error(`The packagemanager option must be one of ${PACKAGE_MANAGERS.join(", ")}.`);
  return options;
}

/** As a shell would split them, with nothing expanded. */
function nodeArguments(nodeargs = ""): string[] {
  if (parse(nodeargs).errors?.length) throw new Error("The nodeargs option lacks a closing quote.");
  return commandsIn(nodeargs).flat();
}

function runnerFor(folder: string): string {
  try {
    return createRequire(path.join(folder, "/")).resolve("@pulumi/pulumi/cmd/run");
  } catch {
    throw new Error(`The Pulumi SDK has not been installed for ${folder}. Run npm install there.`);
  }
}

function start(request: RunRequest): ChildProcess {
  const info = request.getInfo();
  const cwd = info?.getProgramDirectory() || request.getPwd();
  const flags = {
    monitor: request.getMonitorAddress(),
    engine: engineAddress,
    organization: request.getOrganization(),
    project: request.getProject(),
    "root-directory": info?.getRootDirectory() ?? cwd,
    stack: request.getStack(),
    pwd: cwd,
    parallel: String(request.getParallel()),
  };
  const node = which.sync("node", { nothrow: true });
  if (!node) throw new Error("Pulumi could not find node on PATH.");
  const { typescript = true, tsconfig, nodeargs } = checked(info?.getOptions()?.toJavaScript());
  const args = [
    ...(typescript ? [] : ["--require", require.resolve("./internals/lazy-sdk")]),
    ...nodeArguments(nodeargs),
    runnerFor(cwd),
    ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    ...(request.getDryrun() ? ["--dry-run"] : []),
    info?.getEntryPoint() || ".",
    ...request.getArgsList(),
  ];
  const env = {
    ...process.env,
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    PULUMI_NODEJS_TYPESCRIPT: String(typescript),
    ...(tsconfig && { PULUMI_NODEJS_TSCONFIG_PATH: tsconfig }),
  };
  return spawn(node, args, { cwd, env, stdio: ["ignore", "inherit", "inherit"] });
}

function run({ request }: grpc.ServerUnaryCall<RunRequest, RunResponse>, done: grpc.sendUnaryData<RunResponse>): void {
  let program: ChildProcess;
  try {
    program = start(request);
  } catch (error) {
    return done(null, new RunResponse().setError(messageOf(error)));
  }
  programs.add(program);
  program.once("error", done).once("exit", (status, signal) => {
    programs.delete(program);
    const error =
      status === 0 || status === ALREADY_REPORTED
        ? ""
        : `The program ended with ${signal ?? `exit status ${String(status)}`}`;
    done(null, new RunResponse().setBail(status === ALREADY_REPORTED).setError(error));
  });
}

function answering<Response>(response: Response): grpc.handleUnaryCall<unknown, Response> {
  return (_call, done) => done(null, response);
}

const server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
// A method that is left out answers "unimplemented", which newer engines take in their stride.
server.addService(LanguageRuntimeService, {
  run,
  // The engine loads a provider when a resource first needs it.
  getRequiredPlugins: answering(new GetRequiredPluginsResponse()),
  getPluginInfo: answering(new PluginInfo()),
});
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(String(port));
});
exitWithParent(() => programs.forEach((program) => program.kill()));
