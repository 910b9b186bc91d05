import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { call } from "../../host/call";
import type { SettingsOf } from "../../host/protocol";
import type { Site } from "../../host/site";

/** What offer_sets in inherit.sh says under one heading. Its text is strings of bytes. */
export interface Section {
  readonly site: Site;
  /** `holder`, `set` or `part`, and the words after that. */
  readonly heading: readonly string[];
  readonly lines: readonly string[];
}

/** A host that does not answer has none. */
export async function askForSets(site: Site, settings: SettingsOf<"offer_sets">): Promise<Section[]> {
  const sink = new PassThrough();
  const [{ status }, reply] = await Promise.all([call(site, "offer_sets", settings, { sink }), buffer(sink)]);
  return (status === 0 ? reply.toString("latin1") : "").split(/\n(?=(?:holder|set|part) )/).map((text) => {
    const [heading = "", ...lines] = text.split("\n");
    return { site, heading: heading.split(" "), lines };
  });
}

export function valueIn({ lines }: Section, tag: string): string | undefined {
  return lines.find((line) => line.startsWith(`${tag} `))?.slice(tag.length + 1);
}
