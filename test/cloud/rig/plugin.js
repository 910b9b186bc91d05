// Stands where Pulumi's AWS and GCP plugins do, and passes each call on to the bridge, outside the lab.
const http = require("node:http");
const { json } = require("node:stream/consumers");
const [checkout, socketPath, cloud] = process.argv.slice(2);
const load = (name) => require(`${checkout}/node_modules/${name}`);
const grpc = load("@grpc/grpc-js");
const { Struct } = load("google-protobuf/google/protobuf/struct_pb");
const { Empty } = load("google-protobuf/google/protobuf/empty_pb");
const { ResourceProviderService } = load("@pulumi/pulumi/proto/provider_grpc_pb");
const { PluginInfo } = load("@pulumi/pulumi/proto/plugin_pb");
const pb = load("@pulumi/pulumi/proto/provider_pb");

let settings;
const plain = (struct) => struct?.toJavaScript() ?? {};

async function ask(method, params) {
  const response = await new Promise((resolve, reject) => {
    const request = http.request({ socketPath, method: "POST", agent: false }, resolve);
    request.on("error", reject).end(JSON.stringify({ method, cloud, settings, ...params }));
  });
  const { result, error } = await json(response);
  if (error) throw new Error(error);
  return result;
}

const calls = {
  getPluginInfo: () => new PluginInfo().setVersion("99.0.0"),
  cancel: () => new Empty(),
  configure(request) {
    settings = plain(request.getArgs());
    return new pb.ConfigureResponse();
  },
  check: (request) => new pb.CheckResponse().setInputs(request.getNews()),
  async invoke(request) {
    const outputs = await ask("invoke", { type: request.getTok(), inputs: plain(request.getArgs()) });
    return new pb.InvokeResponse().setReturn(Struct.fromJavaScript(outputs));
  },
  async create(request) {
    const outputs = await ask("create", { urn: request.getUrn(), inputs: plain(request.getProperties()) });
    return new pb.CreateResponse().setId(outputs.id).setProperties(Struct.fromJavaScript(outputs));
  },
  async diff(request) {
    const { changes, replaces } = await ask("diff", change(request));
    const { DIFF_UNKNOWN, DIFF_NONE, DIFF_SOME } = pb.DiffResponse.DiffChanges;
    const verdict = !changes ? DIFF_UNKNOWN : changes.length > 0 ? DIFF_SOME : DIFF_NONE;
    return new pb.DiffResponse()
      .setChanges(verdict)
      .setDiffsList(changes ?? [])
      .setReplacesList(replaces ?? []);
  },
  async update(request) {
    return new pb.UpdateResponse().setProperties(Struct.fromJavaScript(await ask("update", change(request))));
  },
  async read(request) {
    const outputs = await ask("read", stored(request));
    const response = new pb.ReadResponse().setId(outputs?.id ?? "");
    return outputs ? response.setProperties(Struct.fromJavaScript(outputs)).setInputs(request.getInputs()) : response;
  },
  delete: (request) => ask("delete", stored(request)).then(() => new Empty()),
};

function stored(request) {
  return { urn: request.getUrn(), id: request.getId(), olds: plain(request.getProperties()) };
}

function change(request) {
  const [olds, inputs] = [plain(request.getOlds()), plain(request.getNews())];
  return { urn: request.getUrn(), olds, inputs, ignored: request.getIgnorechangesList() };
}

const serve = (call) => (sent, answer) =>
  Promise.resolve(call(sent.request)).then(
    (reply) => answer(null, reply),
    (error) => answer({ code: grpc.status.UNKNOWN, details: error.message }),
  );

const server = new grpc.Server();
server.addService(
  ResourceProviderService,
  Object.fromEntries(Object.entries(calls).map(([name, call]) => [name, serve(call)])),
);
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_, port) => console.log(port));
require(`${checkout}/dist/host/parent`).exitWithParent();
