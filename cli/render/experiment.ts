import { plural, sizeText, timeText } from "../../config/amounts";
import { groupBy } from "../../plan/collections";
import { titleOf } from "../../store/history/naming";
import type { Experiment } from "../../store/results/experiment";
import { commandOf } from "../../store/results/kept-runs";
import { charts } from "./charts";
import { markup, type Html } from "./html";

// The part of a report that is about the run, and not about the cluster.

const MOST_OUTPUTS = 20;
const MOST_SETBACKS = 50;
const MOST_KINDS = 8;
const MOST_HOSTS = 4;

export const timeAt = (epoch: number): string => new Date(epoch * 1000).toLocaleString("sv");

export function experiment(told: Experiment): Html {
  const { run, record, curves } = told;
  const facts: [string, string | Html | null | undefined][] = [
    ["Command", markup`<pre>${commandOf(run)}</pre>`],
    ["Commit", record.commit && `${record.commit}${record.edited ? ", with edits" : ""}`],
    ["Started from", record.from?.map((input) => `run ${titleOf(input)}`).join(", ")],
    ["Ran on", devicesOf(told)],
    ["Results", run.folder],
  ];
  return markup`<table class="facts">${facts.map(([name, value]) => value && markup`<tr><th>${name}</th><td>${value}</td></tr>`)}</table>
${course(told)}
<h2>Curves</h2>${charts([{ label: "", curves }])}
<h2>Outputs</h2>${outputs(told)}`;
}

/** Hosts with the same devices are named together. */
function devicesOf({ record }: Experiment): string {
  const hosts = [...groupBy(record.ranks, ({ host }) => host)].map(([host, ranks]) => {
    const kinds = groupBy(ranks, ({ device }) =>
      device === "cpu" ? "CPU rank" : `${device.replace(/:.*/, "").toUpperCase()} GPU`,
    );
    return { host, has: [...kinds].map(([kind, { length }]) => plural(length, kind)).join(" and ") };
  });
  const kinds = [...groupBy(hosts, ({ has }) => has)].map(([has, alike]) => {
    const more = alike.length > MOST_HOSTS ? ` and ${alike.length - MOST_HOSTS} more` : "";
    const names = alike.slice(0, MOST_HOSTS).map(({ host }) => host);
    return `${names.join(", ")}${more} (${has}${alike.length > 1 ? " each" : ""})`;
  });
  return [...kinds.slice(0, MOST_KINDS), ...(kinds.length > MOST_KINDS ? ["and others"] : [])].join("; ");
}

/** From the start to the end, with a mark for each restart and recovery. */
function course({ run, record, setbacks }: Experiment): Html | undefined {
  const start = record.started_epoch;
  if (start === undefined) return undefined;
  const isOver = run.outcome !== "started";
  const ends = [...record.exits.map(({ ended_epoch }) => ended_epoch), ...setbacks.map(({ epoch }) => epoch)];
  const end = ends.reduce((latest, each) => Math.max(latest, each), isOver ? start : Date.now() / 1000);
  const shown = setbacks.slice(-MOST_SETBACKS);
  const marks = shown.map(({ epoch, kind, why }) => {
    const left = (100 * Math.max(0, epoch - start)) / Math.max(1, end - start);
    return markup`<span class="${kind}" title="${why}" style="left:${left.toFixed(2)}%"></span>`;
  });
  return markup`<h2>The course of the run</h2><div class="track course">${marks}</div>
<div class="axis faint"><span>${timeAt(start)}</span><span>${timeText(Math.round(end - start))}</span><span>${isOver ? timeAt(end) : "no end is known yet"}</span></div>
${setbacks.length === 0 && markup`<p>It has had no restart and no recovery.</p>`}
${setbacks.length > shown.length && markup`<p>These are the last of ${setbacks.length}.</p>`}
<ul class="setbacks">${shown.map(({ epoch, kind, why }) => markup`<li><span class="faint">${timeAt(epoch)}</span> A ${kind}, as ${why}.</li>`)}</ul>`;
}

function outputs({ outputs: files }: Experiment): Html {
  if (files.length === 0)
    return markup`<p class="faint">None has come home. muster pull copies what the ranks have written so far.</p>`;
  const total = files.reduce((sum, { bytes }) => sum + bytes, 0);
  const largest = files.toSorted((a, b) => b.bytes - a.bytes).slice(0, MOST_OUTPUTS);
  return markup`<p>${plural(files.length, "file")}, with ${sizeText(total)} in all.${files.length > MOST_OUTPUTS && " These are the largest."}</p>
<table class="facts outputs">${largest.map(({ path, bytes }) => markup`<tr><th>${sizeText(bytes)}</th><td>${path}</td></tr>`)}</table>`;
}
