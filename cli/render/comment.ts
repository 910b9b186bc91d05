import { plural } from "../../config/amounts";
import { groupBy, inOrder } from "../../plan/collections";
import type { Change, Review } from "../../operations/pulumi/review";
import type { Picture } from "./picture";

// A pull-request comment. GitHub takes 65,536 characters, which these limits keep it under.
const MOST_LISTED = 50;
const LONGEST_NAME = 64;
const LONGEST_WARNINGS = 8000;

/** A run of backticks that the text has none as long as. */
function fenceFor(text: string, least: number): string {
  return "`".repeat((text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length + 1), least));
}

function code(typed: string): string {
  const text = typed.replace(/\s/g, " ").slice(0, LONGEST_NAME);
  const fence = fenceFor(text, 1);
  const pad = text.includes("`") ? " " : "";
  return [fence, pad, text, pad, fence].join("");
}

function item({ subject, host, what }: Change): string {
  return `- ${[subject && code(subject), host && `on ${code(host)}`, what].filter(Boolean).join(" ")}.`;
}

function mermaid({ hosts, more }: Picture): string {
  const text = (typed: string): string =>
    typed.slice(0, 40).replace(/[^A-Za-z\d .,-]/gu, (character) => `#${String(character.codePointAt(0))};`);
  const boxes = hosts.map(({ name, kind, lines }, index) => {
    const label = `"${[name, ...lines].map(text).join("<br>")}"`;
    return kind === "owned" ? `h${index}[${label}]` : `h${index}([${label}])`;
  });
  const links = hosts.flatMap(({ link }, index) =>
    link ? `h0 ${link.endsWith("tunnel") ? "-.-" : "---"}|${link}| h${index}` : [],
  );
  const lines = [...boxes, ...links, ...(more > 0 ? [`more["and ${plural(more, "more host")}"]`] : [])];
  return ["```mermaid", "flowchart LR", ...lines.map((line) => `  ${line}`), "```"].join("\n");
}

export function comment(stack: string, { changes, warnings }: Review, picture: Picture | undefined): string {
  const byTopic = groupBy(changes, ({ topic }) => topic);
  const sections = (["Run", "VMs", "Workers", "Hosts and tunnels"] as const).flatMap((topic) => {
    const items = (byTopic.get(topic) ?? []).map(item).sort(inOrder);
    const hidden = items.length > MOST_LISTED ? [`- And ${items.length - MOST_LISTED} more.`] : [];
    return items.length > 0 ? [`**${topic}**`, [...items.slice(0, MOST_LISTED), ...hidden].join("\n")] : [];
  });
  const said = warnings.join("\n").slice(0, LONGEST_WARNINGS);
  const fence = fenceFor(said, 3);
  return [
    `### muster: ${changes.length > 0 ? plural(changes.length, "change") : "no changes"} to stack ${code(stack)}`,
    ...(changes.length > 0 && !byTopic.has("Run") ? ["No run starts or restarts."] : []),
    ...sections,
    ...(picture ? [mermaid(picture)] : []),
    ...(said ? [`<details><summary>Warnings</summary>\n\n${fence}text\n${said}\n${fence}\n\n</details>`] : []),
  ].join("\n\n");
}
