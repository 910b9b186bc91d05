import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer, type AddressInfo } from "node:net";
import { Records } from "../../plan/records";
import { withKit } from "../support/kit";
import { exits, ok, run, scratch } from "../support/process";

/** Leads to a port until `lastWords` have passed either way, and from then on loses everything, as a cut link does. */
async function failingLink(port, lastWords) {
  const sockets = [];
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const daemon = connect({ port, host: "127.0.0.1", allowHalfOpen: true });
    let isCut = false;
    const carry = (from, to) =>
      from
        .on("error", () => undefined)
        .on("data", (chunk) => {
          if (!isCut) to.write(chunk);
          isCut ||= chunk.includes(lastWords);
        });
    sockets.push(carry(client, daemon), carry(daemon, client));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { port: (server.address() as AddressInfo).port, close: () => sockets.forEach((socket) => socket.destroy()) };
}

describe("the workers' board", () => {
  const folder = `${scratch()}/host/stack`;
  const onHost = (line, settings = {}) => withKit(line, { folder, nonce: "1", cohort: 2, ...settings });
  after(() => onHost("stop_owned '' 1"));

  it("is given up on, with no process left, when the link is cut as a transfer ends", async () => {
    const opened = new Records((await ok(onHost("open_board", { address: "127.0.0.1" }))).stdout);
    const worker = { board_url: opened.one("url"), board_password: opened.one("password"), run: folder, position: 1 };
    await ok(onHost("reach_board", worker));

    const cutShort = async (key, line, lastWords) => {
      const url = new URL(worker.board_url);
      const link = await failingLink(Number(url.port), lastWords);
      url.port = String(link.port);
      const { stdout } = await onHost(`${line} &>/dev/null || echo gave up`, { ...worker, key, board_url: url.href });
      assert.equal(stdout, "gave up\n");
      await exits(1, run("pgrep", ["-f", `rsync .*:${link.port}/shared`]));
      link.close();
    };
    await Promise.all([
      cutShort("w-1", "read_board", "0 run"),
      cutShort("w-2", "write_board '7 0 running'", "running"),
    ]);
  });

  it("stays after a stop for a worker that is slow to ask", async () => {
    const own = { folder: `${scratch()}/host/stack`, silence: 600 };
    const opened = new Records((await ok(onHost("open_board", { ...own, address: "127.0.0.1" }))).stdout);
    const worker = { ...own, run: own.folder, board_url: opened.one("url"), board_password: opened.one("password") };
    await ok(onHost("reach_board", worker));
    const first = `: >$run/stop; : >$run/over; position=0 board_url= write_board '1 0 stopped left'; arbitrate`;
    const slow = `sleep 4; read_board && echo $said && position=1 write_board '5 0 stopped left'`;
    const [, { stdout }] = await Promise.all([ok(onHost(first, worker)), onHost(slow, worker)]);
    assert.equal(stdout, "0 stopped\n");
  });
});

describe("a run's stop", () => {
  it("gives a rank its time to end although the run's folder is gone", async () => {
    const folder = scratch();
    const rank = `trap "sleep 1; echo saved >$0/ended; exit" TERM; : >$0/began; sleep 1000 & wait`;
    const line = `echo 1 >$folder/current; (start_owned run/1/w-0/rank bash -c '${rank}' $folder &>/dev/null &)
      until [[ -e $folder/began ]]; do sleep 0.1; done; stop_runs; cat $folder/ended`;
    assert.equal((await ok(withKit(line, { folder }))).stdout, "saved\n");
  });
});
