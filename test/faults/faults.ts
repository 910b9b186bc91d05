import { setTimeout as sleep } from "node:timers/promises";
import { bootDocker } from "../support/ray";
import { OWNED, type World } from "./world";

/** What a fault has done. `mend` takes its cause away, and leaves its damage. */
interface Struck {
  readonly what: string;
  readonly mend?: () => Promise<unknown>;
  /** It is mended after this long, even if the operation has not ended. */
  readonly seconds?: number;
}

const pick = (choices, dice) => choices[dice % choices.length];

/** An owned host, a VM that exists at this moment, or one of `others`. */
const hostFor = ({ cloud }: World, dice, ...others) =>
  pick([...others, ...OWNED, ...cloud.running.map((name) => cloud.hostOf(name))], dice);

export const FAULTS = {
  "Ctrl-C": async (world: World, dice) => {
    const [{ lab }, times] = [world, 1 + (dice % 2)];
    // Two signals that wait for a stopped process become one.
    await world.resume();
    for (let i = 0; i < times; i++)
      await lab.shell("desk", "kill -INT -- -$(cat operation.pid)").then(() => sleep(200));
    return { what: `Ctrl-C ${times === 1 ? "once" : "twice"}` };
  },

  "a killed Pulumi": async ({ lab }: World, dice) => {
    const [what, only] = pick(
      [
        ["Pulumi alone", "-x pulumi"],
        ["its process group", ""],
      ],
      dice,
    );
    await lab.shell("desk", `pkill -KILL -g $(cat operation.pid) ${only}`);
    return { what: `killed ${what}` };
  },

  "a cut host": async (world: World, dice) => {
    const [host, seconds] = [hostFor(world, dice), 2 + (dice % 23)];
    await world.unlessGone(host, () => world.lab.control("cut", host));
    const mend = () => world.unlessGone(host, () => world.lab.control("heal", host));
    return { what: `cut ${host} for up to ${seconds} s`, mend, seconds };
  },

  "a rebooted host": async (world: World, dice) => {
    const host = hostFor(world, dice, "desk");
    await world.unlessGone(host, () => world.lab.control("reboot", host));
    if (host === "node2") await bootDocker(world.lab, host);
    world.neighbourRebooted ||= OWNED.includes(host);
    return { what: `rebooted ${host}` };
  },

  "a killed tunnel": async (world: World, dice) => {
    const [what, programs] = pick(
      [
        ["ssh", /^ssh /],
        ["ssh and its supervisor", /./],
      ],
      dice,
    );
    for (const host of OWNED) {
      const ofTunnels = (await world.processes(host)).filter(
        ({ mark, command }) =>
          !mark.includes(world.neighbourId) && mark.includes("/network/") && programs.test(command),
      );
      await world.lab.shell(host, `kill -KILL ${ofTunnels.map(({ pid }) => pid).join(" ")}`);
    }
    return { what: `killed each tunnel's ${what}` };
  },

  "a failing hook": async (world: World, dice) => {
    const [host, { lab }] = [hostFor(world, dice, "desk"), world];
    await lab.ask("desk", `touch ${lab.shared}/broken-${host}`);
    return { what: `hooks and builds fail on ${host}`, mend: () => lab.ask("desk", `rm ${lab.shared}/broken-${host}`) };
  },

  "a full disk": async (world: World, dice) => {
    const host = hostFor(world, dice, "desk");
    await world.unlessGone(host, () => world.lab.shell(host, "cat /dev/zero >ballast"));
    return { what: `filled ${host}`, mend: () => world.unlessGone(host, () => world.lab.shell(host, "rm -f ballast")) };
  },
} satisfies Record<string, (world: World, dice: number) => Promise<Struck>>;
