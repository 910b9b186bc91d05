import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { pack, unpack } from "../../sources/joiners/archive";
import { scratch } from "../support/process";

/** Ends well after its last byte, when tar has already gone. */
async function* lingering(bytes, failure?) {
  yield bytes;
  await sleep(500);
  if (failure) throw failure;
}

describe("unpacking a joiner's tree or results", () => {
  const archive = () => buffer(pack(scratch({ result: "whole" })));

  it("takes a whole archive whose stream ends late", async () => {
    const folder = scratch();
    await unpack(Readable.from(lingering(await archive())), folder);
    assert.equal(readFileSync(`${folder}/result`, "utf8"), "whole");
  });

  it("fails if the sender does, before or after the last byte", async () => {
    const bytes = await archive();
    const failing = (part) => unpack(Readable.from(lingering(part, new Error("changed"))), scratch());
    await assert.rejects(failing(bytes), /changed/);
    await assert.rejects(failing(bytes.subarray(0, 700)));
  });

  it("gives tar's reason for what is no archive", () =>
    assert.rejects(unpack(Readable.from(Array(50).fill(Buffer.alloc(1 << 16, "x"))), scratch()), /tar: /));
});
