import { readFileSync } from "node:fs";
import * as path from "node:path";
import { plural } from "../../config/amounts";
import type { Experiment } from "../../store/results/experiment";
import { summarise, type RankStatus, type RunStatus } from "../../run/lifecycle/status";
import type { TimedOperation, Span } from "../../store/timeline";
import { PACKAGE_ROOT } from "../../host/shell";
import { groupBy, inOrder } from "../../plan/collections";
import type { StackView } from "../../operations/status";
import { colourAt } from "./charts";
import { experiment, timeAt } from "./experiment";
import { Html, markup } from "./html";
import type { Picture, PicturedHost } from "./picture";

// The page that `muster report` writes. It has no script, and loads nothing.

/** A stack that is up, as it stands. */
export interface Cluster {
  readonly seen: StackView;
  readonly picture?: Picture;
  readonly operations: readonly TimedOperation[];
  /** By rank. */
  readonly tails: readonly string[];
}

const BOX = { width: 240, gap: 24, line: 18, perRow: 4, drop: 52 };

export function document(title: string, facts: readonly (string | false | undefined)[], body: Html): string {
  const style = new Html(readFileSync(path.join(PACKAGE_ROOT, "assets", "report.css"), "utf8"));
  return markup`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>muster: ${title}</title><style>${style}</style>
<h1>${title}</h1><p class="faint">${[...facts, `as of ${timeAt(Date.now() / 1000)}`].filter(Boolean).join(" · ")}</p>
${body}
</html>
`.text;
}

/** Of a run that the hosts no longer have. */
export function keptPage(stack: string, told: Experiment): string {
  const { id, outcome } = told.run;
  return document(stack, [], markup`<p>Run ${id}: <b class="${outcome}">${outcome}</b></p>${experiment(told)}`);
}

export function page(stack: string, { seen, picture, operations, tails }: Cluster, told?: Experiment): string {
  const { run, started, hosts, machines, rayAddress } = seen;
  const facts = [
    plural(hosts.length, "host"),
    machines.length > 0 && `${plural(machines.length, "VM")} billed`,
    rayAddress && `Ray at ${rayAddress}`,
  ];
  const names = new Map(hosts.map(({ site }) => [site.id, site.name]));
  const colour = palette();
  const shown = operations.filter(({ spans }) => spans.some(({ phase }) => phase !== "wait"));
  const body = markup`${run && markup`<p>Run ${run.id}: <b class="${run.state}">${run.state}</b>${started && ` (ranks: ${summarise(started)})`}</p>`}
${told && experiment(told)}
<h2>Topology</h2>${picture ? topology(picture, seen) : markup`<p>The file cannot be read.</p>`}
<h2>Where the time went</h2>
${shown.length > 0 ? shown.map((each, index) => timeline(each, index === 0 ? "First up" : "Later up", names, colour)) : markup`<p>No up has run on this machine.</p>`}
<h2>Ranks</h2>${started ? ranks(started, tails) : markup`<p>No run has started.</p>`}`;
  return document(stack, facts, body);
}

/** The first host on top, and the others in rows below it. */
function topology({ hosts, more }: Picture, seen: StackView): Html {
  const columns = Math.max(1, Math.min(BOX.perRow, hosts.length - 1));
  const height = (Math.max(0, ...hosts.map(({ lines }) => lines.length)) + 1) * BOX.line + 14;
  const width = columns * (BOX.width + BOX.gap) + BOX.gap;
  const place = (index: number): [number, number] =>
    index === 0
      ? [BOX.gap, 1]
      : [
          BOX.gap + ((index - 1) % columns) * (BOX.width + BOX.gap),
          1 + Math.ceil(index / columns) * (height + BOX.drop),
        ];
  const cut = (text: string, length: number): string => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
  const box = ({ name, kind, lines, link }: PicturedHost, index: number): Html => {
    const [x, y] = place(index);
    const host = seen.hosts.find(({ site }) => site.name === name)?.state ?? "not created";
    const state = host === "up" && seen.nodes.some((node) => node.host === name && node.state !== "up") ? "down" : host;
    const tunnel = seen.tunnels.find((each) => each.host === name)?.state ?? "up";
    const from = `M${BOX.gap},${height / 2}H8V${y - 32}`;
    const bus = `H${x + 20}`;
    return markup`<g class="${kind}"><title>${name}</title>
${link && markup`<path d="${from}${bus}"/><path class="${link}" d="M${x + 20},${y - 32}V${y}"/><text class="faint" x="${x + 28}" y="${y - 11}">${link}${tunnel !== "up" && `: ${tunnel}`}</text>`}
<rect x="${x}" y="${y}" width="${BOX.width}" height="${height}" rx="6"/><text class="name" x="${x + 10}" y="${y + 20}">${cut(name, 18)}</text>
<text class="${state.replaceAll(" ", "-")}" x="${x + BOX.width - 10}" y="${y + 20}" text-anchor="end">${state}</text>
${lines.map((line, row) => markup`<text x="${x + 10}" y="${y + 20 + (row + 1) * BOX.line}">${cut(line, 32)}</text>`)}</g>`;
  };
  const bottom = place(Math.max(0, hosts.length - 1))[1] + height + 2;
  return markup`<svg role="img" aria-label="Topology" width="${width}" viewBox="0 0 ${width} ${bottom}">${hosts.map(box)}</svg>
${more > 0 && markup`<p>And ${plural(more, "more host")}.</p>`}`;
}

type Palette = (kind: string) => string;

/** A phase keeps its colour from one timeline to the next. */
function palette(): Palette {
  const kinds: string[] = [];
  return (kind) => {
    if (!kinds.includes(kind)) kinds.push(kind);
    return colourAt(kinds.indexOf(kind));
  };
}

function seconds(milliseconds: number): string {
  return `${(milliseconds / 1000).toFixed(milliseconds < 100_000 ? 1 : 0)} s`;
}

function timeline(
  { began, spans: every }: TimedOperation,
  title: string,
  names: ReadonlyMap<string, string>,
  colour: Palette,
): Html {
  // Waiting for the run would dwarf the bring-up.
  const steps = every.filter(({ phase }) => phase !== "wait");
  const first = steps.reduce((least, { start }) => Math.min(least, start), Infinity);
  const spans: Span[] = [{ site: "", phase: "planning", start: began, end: first, failed: false }, ...steps];
  const total = spans.reduce((most, { end }) => Math.max(most, end), began + 1) - began;
  const kindOf = ({ phase }: Span): string => phase.replace(/\[\d+\]$/, "");
  const longestOnAHost = (own: readonly Span[]): number =>
    Math.max(
      ...[...groupBy(own, ({ site }) => site).values()].map((on) => on.reduce((sum, s) => sum + s.end - s.start, 0)),
    );
  const kinds = [...groupBy(spans, kindOf)]
    .map(([kind, own]) => [kind, longestOnAHost(own)] as const)
    .sort((a, b) => b[1] - a[1]);
  const share = (milliseconds: number): string => ((100 * milliseconds) / total).toFixed(2);
  const bar = (span: Span): Html => {
    const { phase, start, end, failed } = span;
    return markup`<span class="${failed && "failed"}" title="${phase}: ${seconds(end - start)}${failed && ", failed"}" style="left:${share(start - began)}%;width:${share(end - start)}%;background:${colour(kindOf(span))}">${(end - start) / total > phase.length / 130 && phase}</span>`;
  };
  const rows = [...groupBy(spans, ({ site }) => (site ? (names.get(site) ?? "a host that has left") : ""))]
    .sort(([a], [b]) => inOrder(a, b))
    .map(
      ([name, own]) =>
        markup`<tr><td>${name || "controller"}</td><td><div class="track">${own.map(bar)}</div></td></tr>`,
    );
  return markup`<h3>${title}, ${new Date(began).toLocaleString("sv")}: ${seconds(total)}${spans.some(({ failed }) => failed) && ", failed"}</h3>
<table class="timeline">${rows}<tr><td></td><td><div class="axis faint">${[0, 1, 2, 3, 4].map((n) => markup`<span>${seconds((total * n) / 4)}</span>`)}</div></td></tr></table>
<ul class="legend"><li class="faint">At most, on one host:</li>${kinds.map(([kind, time]) => markup`<li><i style="background:${colour(kind)}"></i>${kind} ${seconds(time)}</li>`)}</ul>`;
}

const MOST_OPEN_RANKS = 16;

/** Of many, only the first few and those that have failed are in sight. */
function ranks({ ranks: each }: RunStatus, tails: readonly string[]): Html {
  const row = ({ rank, host, device, state, exitCode }: RankStatus): Html =>
    markup`<tr><td>${rank}</td><td>${host}</td><td>${device}</td><td class="${state}">${state}${exitCode ? ` (${exitCode})` : ""}</td><td><pre>${tails[rank]}</pre></td></tr>`;
  const table = (own: readonly RankStatus[]): Html =>
    markup`<table class="ranks"><tr><th>Rank</th><th>Host</th><th>Device</th><th>State</th><th>Last lines</th></tr>${own.map(row)}</table>`;
  const isOpen = ({ rank, state }: RankStatus): boolean => rank < MOST_OPEN_RANKS || state === "failed";
  const rest = each.filter((rank) => !isOpen(rank));
  return markup`${table(each.filter(isOpen))}
${rest.length > 0 && markup`<details><summary>${plural(rest.length, "more rank")}</summary>${table(rest)}</details>`}`;
}
