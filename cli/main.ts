import { readFileSync } from "node:fs";
import * as path from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { PACKAGE_ROOT, quote } from "../host/shell";
import { findToolchain, NO_DOWNLOADS, pathFolders } from "../toolchain/settings";
import { EXIT, runToExit } from "./exit";
import { closeWindow, join } from "./join";
import { logs } from "./logs";
import { down, preview, up } from "./operations";
import { plan } from "./plan";
import { runs } from "./runs";
import { status } from "./status";

const { version } = JSON.parse(readFileSync(path.join(PACKAGE_ROOT, "package.json"), "utf8")) as { version: string };

const program = new Command("muster")
  .description("One YAML file to a running cluster and a running experiment.")
  .version(version)
  .showHelpAfterError("Run with --help for the options.")
  .exitOverride((error) => process.exit(error.exitCode === 0 ? EXIT.done : EXIT.badInput));

function onStack(name: string, description: string, example: string): Command {
  return program
    .command(name)
    .description(description)
    .argument("<file>", "the cluster's YAML file")
    .option("-s, --stack <name>", "which experiment (default: named after the file)")
    .addHelpText("after", `\nExample:\n  muster ${name} cluster.yaml ${example}`);
}

function exitingWith<Options>(
  action: (file: string, options: Options) => Promise<number>,
): (file: string, options: Options) => Promise<void> {
  return async (file, options) => {
    process.exitCode = await action(file, options);
  };
}

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

onStack("up", "make the file true: set up the hosts, publish the run and start its ranks", "--stack lr-0.1 -y")
  .option("-y, --yes", "go ahead without a preview or a question")
  .option("--rerun", "publish and run again although nothing has changed")
  .option("--run <id>", "run an earlier publish again, as muster runs lists it")
  .option("--refresh", "ask the clouds first, so that a VM which is gone is replaced")
  .action(async (file: string, options: Parameters<typeof up>[1]) => {
    process.exitCode = await up(file, options);
    if (process.exitCode === EXIT.done) await status(file, { stack: options.stack });
  });

onStack("preview", "show what up would change", "--exit-code")
  .option("--diff", "show each changed input")
  .option("--refresh", "ask the clouds first which VMs still exist")
  .option("--exit-code", "exit with 3 if there are changes")
  .action(exitingWith(preview));

onStack("down", "stop and remove all that the stack started", "-y")
  .option("-y, --yes", "go ahead without a preview or a question")
  .option("--forget <hosts>", "give up on these hosts, separated by commas, if they cannot be cleaned")
  .action(exitingWith(down));

onStack("status", "ask the hosts how the run is doing", "--json").option("--json", "print JSON").action(status);

onStack("logs", "print the ranks' output", "--rank 0 --tail 20")
  .option("--rank <n>", "only this rank", wholeNumber)
  .option("-n, --tail <lines>", "only each rank's last lines", wholeNumber)
  .action(logs);

onStack("runs", "list the stack's publishes and where their results are", "--json")
  .option("--json", "print JSON")
  .action(runs);

onStack("start", "close a join window whose start is manual or hybrid", "--stack lr-0.1").action(closeWindow);

program
  .command("join")
  .description("offer this box to a controller's runs")
  .argument("<controller>", "HOST or HOST:PORT")
  .option("--token-file <file>", "holds the stack's token (default: the variable MUSTER_TOKEN)")
  .option("--persist", "dial again after each run")
  .option("--devices <which>", "all, GPU numbers such as 0,1, gpu:N or cpu:N", "all")
  .option("--name <name>", "what to be called (default: the host name)")
  .option("--path <folder>", "the root of muster's folder", "~")
  .option("--data-path <folder>", "given to the ranks as MUSTER_DATA_PATH")
  .option("--interface <name>", "as nccl_socket_ifname")
  .addHelpText("after", "\nExample:\n  muster join desk --token-file ~/token --persist")
  .action(exitingWith(join));

program
  .command("plan")
  .description("check the file and show where its workers would go, offline")
  .argument("<file>", "the cluster's YAML file")
  .option("--json", "print JSON")
  .action(plan);

program
  .command("env")
  .description("print the settings under which plain pulumi works on this machine")
  .addHelpText("after", '\nExample:\n  eval "$(muster env)"')
  .action(async () => {
    const folders = pathFolders(await findToolchain());
    if (folders.length > 0) console.log(`export PATH=${quote(folders.join(path.delimiter))}:"$PATH"`);
    for (const [name, value] of Object.entries(NO_DOWNLOADS)) console.log(`export ${name}=${value}`);
  });

runToExit(() => program.parseAsync());
