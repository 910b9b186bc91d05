import { randomUUID } from "node:crypto";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { monotonic } from "../../host/clock";
import type { Answer, Hello } from "./protocol";

const ANSWER_WITHIN = 1000;
const UPGRADED = "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: shell\r\n\r\n";

/** A joiner that has dialled in, as the listener sees it. */
export class Caller {
  heardAt = monotonic();
  private news: Answer = { shells: [], lines: [] };
  private hasNews = new AbortController();
  /** By their ids, this machine's ends of the shells. */
  private readonly shells = new Map<string, Duplex>();

  constructor(public hello: Hello) {}

  /** As soon as there is anything to say. */
  async answer(hello: Hello): Promise<Answer> {
    this.hello = hello;
    this.heardAt = monotonic();
    await sleep(ANSWER_WITHIN, undefined, { signal: this.hasNews.signal }).catch(() => undefined);
    const { news } = this;
    this.news = { shells: [], lines: [] };
    this.hasNews = new AbortController();
    return news;
  }

  tell({ shells = [], lines = [], ...rest }: Partial<Answer>): void {
    this.news = {
      ...this.news,
      ...rest,
      shells: [...this.news.shells, ...shells],
      lines: [...this.news.lines, ...lines],
    };
    this.hasNews.abort();
  }

  askForShell(ours: Duplex): void {
    const id = randomUUID();
    this.shells.set(
      id,
      ours.on("close", () => this.shells.delete(id)),
    );
    this.tell({ shells: [id] });
  }

  takeShell(id: string, theirs: Duplex): void {
    const ours = this.shells.get(id);
    if (!ours) return void theirs.destroy();
    for (const [from, to] of [
      [ours, theirs],
      [theirs, ours],
    ] as const) {
      to.write(UPGRADED);
      from.on("close", () => to.end(() => to.destroy())).pipe(to);
    }
  }

  hangUp(): void {
    for (const ours of this.shells.values()) ours.destroy();
  }
}
