import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { stripped } from "../../host/shell";
import { couldUse, fit, shareOut } from "../../plan/fitting";
import { layOut } from "../../plan/layout";
import { place } from "../../plan/placement";
import { Records } from "../../plan/records";
import { nextNumber, ticketsIn } from "../../plan/tickets";
import { load, planOf, problemsOf, SEEDED } from "../support/files";

const [A100, H100] = ["NVIDIA A100-SXM4-40GB, 40960 MiB", "NVIDIA H100 80GB HBM3, 81559 MiB"];
const reply = (cards, ...more) =>
  [
    "stack me",
    "clock 100",
    "loopback lo",
    "nvidia-exit 0",
    ...cards.map((card, at) => `nvidia ${at}, GPU-${at}, ${card}`),
    ...more,
  ].join("\n");
const held = (...gpus) => gpus.map((gpu) => `held nvidia ${gpu} stack s of user u`);
const ticket = (id, number, gpus) => `ticket u muster-ticket,${id},${number},s-${id},1,nvidia,${gpus},40`;
const file = (...types) =>
  `available_node_types: {${types.map(([count, pool, devices], at) => `t${at}: {num_workers: ${count}, compatible_ips: [${pool}], local_devices: ${devices}}`).join()}}`;

describe("the GPUs that a worker is given", () => {
  const given = (text, ...wishes) =>
    layOut(planOf(file(...wishes.map((wish) => [1, "a", wish]))).rankWorkers, new Map([["a", text]])).members.map(
      ({ devices }) => devices,
    );
  const refusal = (text, wish) => problemsOf(() => given(text, wish)).join();

  it("have the model and the memory that it asks for, which a worker with no wish leaves to it", () => {
    const text = reply([H100, A100, H100]);
    assert.deepEqual(given(text, "{gpu: 1}", "{gpu: 2, memory: 80GiB}"), [[1], [0, 2]]);
    assert.deepEqual(given(text, "{gpu: 1, model: a100, memory: 40GB}"), [[1]]);
    assert.match(
      refusal(text, "{gpu: 2, model: A100}"),
      /has 2 x NVIDIA H100 80GB HBM3 with 79.6 GiB, 1 x NVIDIA A100/,
    );
    assert.match(problemsOf(file([1, "a", "{gpu: 1, memory: 40}"])).join(), /a memory with its unit/);
  });

  it("are not those of a program outside muster, unless it lists them", () => {
    const busy = [
      "nvidia-program GPU-0, 77, /usr/bin/python",
      "runner 77 other",
      "nvidia-use GPU-1, 9000 MiB, 99 %",
      "nvidia-use GPU-2, 300 MiB, 1 %",
    ];
    const text = reply([A100, A100, A100], ...busy);
    assert.deepEqual([given(text, "{gpu: 1}"), given(text, "[0]")], [[[2]], [[0]]]);
    assert.match(refusal(text, "{gpu: 2}"), /GPU 0 is used by python \(process 77 of user other\)/);
    assert.deepEqual(given(reply([A100], busy[0], "hold nvidia 0 me s u 1 w-0"), "{gpu: 1}"), [[0]]);
  });

  it("are none that an earlier ticket could use, unless it has them already", () => {
    const line = [ticket("early", 4, "0+1"), ticket("late", 6, "0+1+2")];
    assert.deepEqual(given(reply([A100, A100, A100], ...line, ticket("me", 5, "0+1+2")), "{gpu: 1}"), [[2]]);
    assert.match(
      refusal(reply([A100, A100, A100], ...line), "{gpu: 1}"),
      /GPU 0 is waited for by stack s-early of user u/,
    );
    assert.deepEqual(given(reply([A100, A100, A100], ...line, "hold nvidia 1 me s u 1 w-0"), "{gpu: 1}"), [[1]]);
  });

  it("are AMD's by the same rules", () => {
    const cards = [0, 1].flatMap((at) => [
      `amd-gpu unique_id=${at}`,
      `amd-card ${at},${192 * 1024 ** 3},AMD Instinct MI300X`,
    ]);
    assert.deepEqual(
      given(
        ["loopback lo", "nvidia-exit absent", "amd 2", ...cards, `amd-use 0,${5e9},80`].join("\n"),
        "{gpu: 1, model: MI300X}",
      ),
      [[1]],
    );
  });
});

describe("another user's ticket", () => {
  it("is none unless it is well formed, whatever it holds", () => {
    const broken = [
      "",
      "muster-ticket",
      "muster-ticket,a,NaN,s,1,nvidia,0,1",
      "muster-ticket,a,-1,s,1,nvidia,0,1",
      "muster-ticket,a,1,\x1b[2J,1,nvidia,0,1",
    ];
    assert.deepEqual(ticketsIn(new Records(broken.map((name) => `ticket u ${name}`).join("\n"))), []);
    const anything = (text) => void ticketsIn(new Records(`ticket ${text}`));
    fc.assert(fc.property(fc.string({ unit: "binary" }), anything), SEEDED);
  });

  it("cannot use up the numbers", () => {
    assert.equal(
      nextNumber([
        new Records(
          [ticket("a", 999_999_999_999_999, "0"), ticket("b", 7, "0")].join("\n").replaceAll("ticket u", "issued"),
        ),
      ]),
      8,
    );
  });
});

describe("placement that looks first", () => {
  const demandOf = (text) => {
    const workers = place(load(text).groups);
    return { workers, movable: new Set(workers) };
  };
  const supplyOf = (replies, silent = []) => ({
    probes: new Map(Object.entries(replies).map(([host, text]) => [host, new Records(text as string)])),
    silent: new Set<string>(silent),
  });
  const hostsOf = (text, replies, silent?) => fit(demandOf(text), supplyOf(replies, silent))?.map(({ host }) => host);

  it("moves only the worker whose host is taken or silent", () => {
    const two = file([2, "a, b, c", "{gpu: 1}"]);
    assert.deepEqual(hostsOf(two, { a: reply([A100], ...held(0)), b: reply([A100]), c: reply([A100]) }), ["c", "b"]);
    assert.deepEqual(hostsOf(file([2, "a, b, c", "{cpu: 1}"]), {}, ["b"]), ["a", "c"]);
    assert.equal(hostsOf(two, { a: reply([A100], ...held(0)), b: reply([A100]) }, ["c"]), undefined);
  });

  it("takes a choice back where it leaves another worker no host", () => {
    const text = file([1, "a, b", "{gpu: 1}"], [1, "c, a", "{gpu: 1, model: H100}"]);
    assert.deepEqual(hostsOf(text, { a: reply([H100]), b: reply([A100]), c: reply([H100], ...held(0)) }), ["b", "a"]);
  });

  it("moves no worker to where it would get fewer GPUs, or another's container", () => {
    const [busy, free] = [reply([A100, A100], ...held(0)), reply([A100, A100])];
    assert.equal(hostsOf(file([2, "a, b", "all"]), { a: busy, b: free }), undefined);
    assert.deepEqual(hostsOf(file([1, "a, b, c", "auto"]), { a: busy, b: reply([]), c: free }), ["c"]);
    const boxed = `docker: {image: i, container_name: n}\n${file([1, "a, b", "{gpu: 1}"], [1, "b", "{gpu: 1}"])}`;
    assert.equal(hostsOf(boxed, { a: reply([A100], ...held(0)), b: free }), undefined);
  });

  it("claims only the GPUs that a worker could be given", () => {
    const wish = (devices, cards) =>
      couldUse(demandOf(file([1, "a", devices])), "a", new Records(reply(cards, ...held(0))))?.devices;
    assert.deepEqual(
      [wish("{gpu: 1, model: H100}", [H100, A100, H100]), wish("[1]", [A100, A100]), wish("{gpu: 3}", [A100, A100])],
      [[0, 2], [1], undefined],
    );
  });

  it("is as ever when all is free, and otherwise gives no worker a GPU that is held", () => {
    const hosts = ["a", "b", "c"];
    const types = fc.array(
      fc.tuple(
        fc.integer({ min: 1, max: 2 }),
        fc.shuffledSubarray(hosts, { minLength: 1 }),
        fc.constantFrom("{gpu: 1}", "{gpu: 2}", "{cpu: 1}"),
      ),
      { minLength: 1, maxLength: 3 },
    );
    const check = (chosen, taken) => {
      const [text, cards] = [file(...chosen), Array(12).fill(A100)];
      const demand = demandOf(text);
      assert.deepEqual(
        hostsOf(text, Object.fromEntries(hosts.map((host) => [host, reply(cards)]))),
        demand.workers.map(({ host }) => host),
      );
      const supply = supplyOf(
        Object.fromEntries(hosts.map((host, at) => [host, reply(cards.slice(0, 4), ...held(...taken[at]))])),
      );
      const workers = fit(demand, supply) ?? [];
      hosts.forEach((host, at) => {
        const allotted = shareOut(
          workers.filter((worker) => worker.host === host),
          supply.probes.get(host),
        );
        assert.ok(
          allotted.every(({ vendor, devices }) => vendor === "cpu" || devices.every((gpu) => !taken[at].includes(gpu))),
        );
      });
    };
    fc.assert(fc.property(types, fc.array(fc.subarray([0, 1, 2, 3]), { minLength: 3, maxLength: 3 }), check), SEEDED);
  });
});

describe("a run that waits on its host", () => {
  const SEEN = fc.subarray([0, 1, 2]);
  const hosts = fc.record({
    wish: fc.constantFrom("{gpu: 1}", "{gpu: 2}", "{gpu: 1, model: H100}", "all", "[2, 0]"),
    holds: SEEN,
    used: fc.array(fc.constantFrom(100, 1023, 1024, 30_000), { minLength: 3, maxLength: 3 }),
    programs: fc.array(
      fc.tuple(
        fc.nat(2),
        fc.constantFrom(
          "python",
          "/usr/lib/xorg/Xorg",
          "/usr/lib/jvm/java",
          "/snap/firefox",
          "/usr/lib/R/bin",
          "nvidia-cuda-mps-server",
        ),
      ),
      { maxLength: 2 },
    ),
    tickets: fc.array(
      fc.tuple(
        fc.constantFrom("a", "z", "00"),
        fc.constantFrom(4, 5, 6, 1e13),
        fc.oneof(
          SEEN.map((gpus) => gpus.join("+")),
          fc.constantFrom("granted-1", "0+x"),
        ),
      ),
      { maxLength: 2 },
    ),
  });
  const taken = (candidates, count, text) => {
    const input = [...candidates.map((each) => `candidate ${each}`), text].join("\n");
    const variables = ["vendor=nvidia", `count=${count}`, "number=5"].flatMap((each) => ["-v", each]);
    const said = execFileSync("awk", [...variables, stripped("awk/turn.awk")], { input, encoding: "utf8" });
    return new Records(said).words("take").map(([gpu]) => Number(gpu));
  };
  const waiter = (wish, text) =>
    layOut(planOf(file([1, "a", wish])).rankWorkers, new Map([["a", `${text}\nwill-wait`]]));

  it("takes the very GPUs that its controller would give it, and none if that would have it wait", () => {
    let turns = 0;
    fc.assert(
      fc.property(hosts, ({ wish, holds, used, programs, tickets }) => {
        const text = reply(
          [A100, H100, A100],
          ...held(...holds),
          ...holds.map((gpu) => `hold nvidia ${gpu} other s u 1 w-0`),
          ...used.map((size, gpu) => `nvidia-use GPU-${gpu}, ${size} MiB, 0 %`),
          ...programs.map(([gpu, name]) => `nvidia-program GPU-${gpu}, 7, ${name}`),
          ...[...tickets, ["me", 5, "0+1+2"]].map(([id, number, gpus]) => ticket(id, number, gpus)),
        );
        const given = shareOut(place(load(file([1, "a", wish])).groups), new Records(text))?.[0].devices ?? [];
        const { members, candidates } = waiter(wish, text);
        assert.deepEqual(taken(candidates, members[0].devices.length, text), given);
        turns += Number(given.length > 0);
      }),
      SEEDED,
    );
    assert.ok(turns > 20 && turns < 180, String(turns));
  });

  it("does not count on a GPU that a program outside muster is at work on, under auto", () => {
    const busy = reply([A100, A100, A100], "nvidia-use GPU-0, 30000 MiB, 9 %", "nvidia-use GPU-1, 2000 MiB, 0 %");
    const { members, candidates } = waiter("auto", `${busy}\n${held(2)}`);
    assert.deepEqual([members[0].devices.length, taken(candidates, 2, `${busy}\n${held(2)}`)], [2, []]);
    assert.deepEqual(taken(candidates, 2, busy), [1, 2]);
    assert.deepEqual(taken(candidates, 2, busy.replace("nvidia-exit 0", "nvidia-exit 9")), []);
  });
});
