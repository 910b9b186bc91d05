import { once } from "node:events";
import * as http2 from "node:http2";
import * as net from "node:net";
import { buffer } from "node:stream/consumers";
import { scratch } from "../../support/process";

/**
 * Passes OpenTofu's calls on to a provider's socket, and returns its own. Each run of OpenTofu asks for the schemas of
 * all resources and has the provider check them, which takes the AWS one many seconds, so those answers are kept.
 */
export async function withSchemaCache(socket: string) {
  const provider = http2.connect("http://provider", { createConnection: () => net.connect(socket).unref() });
  const kept = new Map<string, ReturnType<typeof forward>>();

  async function forward(headers, sent: Buffer) {
    const call = provider.request(headers).end(sent);
    let [head, trailers] = [{}, {}];
    call.on("response", (given) => (head = given)).on("trailers", (given) => (trailers = given));
    const body = await buffer(call);
    return { head, body, trailers };
  }

  const server = http2.createServer({ maxSessionMemory: 1000 }, async (request, response) => {
    const { url, headers } = request;
    // The stream of the provider's own output never ends.
    if (url.startsWith("/plugin.")) return void response.writeHead(404).end();
    const sent = await buffer(request);
    const question = `${url} ${sent.toString("hex")}`;
    if (/(Schemas?|PrepareProviderConfig)$/.test(url) && !kept.has(question))
      kept.set(question, forward(headers, sent));
    const { head, body, trailers } = await (kept.get(question) ?? forward(headers, sent));
    response.writeHead(200, { "content-type": head["content-type"] });
    response.addTrailers({ "grpc-status": head["grpc-status"] ?? "0", ...trailers });
    response.end(body);
  });
  const path = `${scratch()}/provider.sock`;
  await once(server.listen(path).unref(), "listening");
  return path;
}
