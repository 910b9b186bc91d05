// The scalars of a TensorBoard event file. The numbers below are the fields' in its event.proto, summary.proto and tensor.proto.
import * as fs from "node:fs";

const SCHEMA = `syntax = "proto2";
message Event { optional int64 step = 2; optional Summary summary = 5; }
message Summary { repeated Value value = 1; }
message Value { optional string tag = 1; optional float simple_value = 2; optional Tensor tensor = 8; }
message Tensor { optional int32 dtype = 1; optional Shape tensor_shape = 2; optional bytes tensor_content = 4; repeated float float_val = 5; repeated double double_val = 6; }
message Shape { repeated bytes dim = 2; }`;

interface Tensor {
  readonly dtype?: number;
  readonly tensorShape?: { readonly dim?: readonly unknown[] };
  readonly tensorContent?: Buffer;
  readonly floatVal?: readonly number[];
  readonly doubleVal?: readonly number[];
}

interface LoggedEvent {
  readonly step?: number;
  readonly summary?: {
    readonly value?: readonly { readonly tag?: string; readonly simpleValue?: number; readonly tensor?: Tensor }[];
  };
}

const DTYPE = { float: 1, double: 2 };
/** A record is its length in 8 bytes and a checksum of that, and then its bytes and theirs. */
const HEAD = 12;
const TAIL = 4;
/** A longer one is a picture or a graph. */
const LONGEST_READ = 1 << 20;

function scalarIn({ dtype, tensorShape, tensorContent, floatVal, doubleVal }: Tensor): number | undefined {
  if (tensorShape?.dim?.length) return undefined;
  if (dtype === DTYPE.float && tensorContent?.length === 4) return tensorContent.readFloatLE();
  if (dtype === DTYPE.double && tensorContent?.length === 8) return tensorContent.readDoubleLE();
  return floatVal?.[0] ?? doubleVal?.[0];
}

/** The last one may be half written. */
function* recordsIn(file: string): Iterable<Buffer> {
  const descriptor = fs.openSync(file, "r");
  try {
    const { size } = fs.fstatSync(descriptor);
    const head = Buffer.alloc(HEAD);
    for (let position = 0; fs.readSync(descriptor, head, { position }) === HEAD;) {
      const length = Number(head.readBigUInt64LE());
      if (length === 0 || position + HEAD + length + TAIL > size) return;
      const record = Buffer.allocUnsafe(length > LONGEST_READ ? 0 : length);
      if (record.length > 0) fs.readSync(descriptor, record, { position: position + HEAD });
      yield record;
      position += HEAD + length + TAIL;
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Each event's numbers, with its step. */
export async function* scalarsIn(file: string): AsyncIterable<[string, number][]> {
  const { default: protobuf } = await import("protobufjs");
  const type = protobuf.parse(SCHEMA).root.lookupType("Event");
  for (const record of recordsIn(file)) {
    let event: LoggedEvent;
    try {
      event = type.toObject(type.decode(record), { longs: Number });
    } catch {
      return;
    }
    const scalars = (event.summary?.value ?? []).flatMap(({ tag, simpleValue, tensor }): [string, number][] => {
      const value = simpleValue ?? (tensor && scalarIn(tensor));
      // A float has about seven digits, and would otherwise show sixteen.
      return tag && value !== undefined ? [[tag, Number(value.toPrecision(7))]] : [];
    });
    if (scalars.length > 0) yield [...scalars, ["step", event.step ?? 0]];
  }
}
