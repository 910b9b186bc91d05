// The program behind our pulumi-language-nodejs. It starts the SDK's own runner, and serves nothing else.
import { spawn, type ChildProcess } from "node:child_process";
import * as grpc from "@grpc/grpc-js";
import { LanguageRuntimeService } from "@pulumi/pulumi/proto/language_grpc_pb";
import { GetRequiredPluginsResponse, RunResponse, type RunRequest } from "@pulumi/pulumi/proto/language_pb";
import { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb";
import { exitWithParent } from "../host/parent";

// The runner has already told the user what went wrong.
const ALREADY_REPORTED = 32;

const engineAddress = process.argv.find((arg) => /^[\d.]+:\d+$/.test(arg)) ?? "";
const programs = new Set<ChildProcess>();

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
  const compiles = info?.getOptions()?.toJavaScript().typescript !== false;
  const args = [
    ...(compiles ? [] : ["--require", require.resolve("./internals/lazy-sdk")]),
    require.resolve("@pulumi/pulumi/cmd/run", { paths: [cwd, __dirname] }),
    ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    ...(request.getDryrun() ? ["--dry-run"] : []),
    info?.getEntryPoint() || ".",
    ...request.getArgsList(),
  ];
  const env = {
    ...process.env,
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    PULUMI_NODEJS_TYPESCRIPT: String(compiles),
  };
  return spawn(process.execPath, args, { cwd, env, stdio: ["ignore", "inherit", "inherit"] });
}

function run({ request }: grpc.ServerUnaryCall<RunRequest, RunResponse>, done: grpc.sendUnaryData<RunResponse>): void {
  const program = start(request);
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
