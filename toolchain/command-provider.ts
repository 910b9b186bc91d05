// The program behind our pulumi-resource-command.
import { credentials } from "@grpc/grpc-js";
import { EngineClient } from "@pulumi/pulumi/proto/engine_grpc_pb";
import { LogRequest, LogSeverity } from "@pulumi/pulumi/proto/engine_pb";
import { main } from "@pulumi/pulumi/provider/server";
import { exitWithParent } from "../host/parent";
import { LocalCommandProvider } from "./local-command";

const args = process.argv.slice(2);
const address = args.find((arg) => /^[\d.]+:\d+$/.test(arg));
const engine = address ? new EngineClient(address, credentials.createInsecure()) : undefined;

// One at a time, so that the lines arrive in order.
let shown = Promise.resolve();
const provider = new LocalCommandProvider((urn, line) => {
  const request = new LogRequest().setSeverity(LogSeverity.INFO).setUrn(urn).setMessage(line).setEphemeral(true);
  if (engine) shown = shown.then(() => new Promise((done) => engine.log(request, () => done())));
});

// The SDK prints a failed delete with its stack trace, on top of the error that the engine shows.
console.error = () => undefined;
exitWithParent(() => void provider.cancel());
void main(provider, args);
