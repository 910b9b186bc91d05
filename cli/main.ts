import * as path from "node:path";
import { Argument, Command, Option } from "commander";
import { InputError } from "../config/problems";
import { quote } from "../host/shell";
import type { EnterOptions } from "../operations/places";
import type { ForwardOptions } from "../operations/ports";
import { remove } from "../operations/remove";
import { leaveReceipt } from "../operations/stack/brought";
import { chooseFile, isClusterFile, type StackOptions } from "../operations/stack/file-choice";
import type { RunFlags } from "../operations/submit/order";
import { upForDaemon } from "../operations/up";
import { LATEST } from "../store/project/links-folder";
import { findToolchain, NO_DOWNLOADS, pathFolders } from "../toolchain/settings";
import { serveBatch } from "./commands/batch";
import { completions, printCompletion } from "./commands/complete";
import { dashboard } from "./commands/dashboard";
import { diff } from "./commands/diff";
import { doctor, hasFile } from "./commands/doctor";
import { down, downAll, type DownOptions } from "./commands/down";
import { enter } from "./commands/enter";
import { forward } from "./commands/forward";
import { gpus, type GpuOptions } from "./commands/gpus";
import { init } from "./commands/init";
import { closeWindow, join, type JoinOptions } from "./commands/join";
import { list } from "./commands/list";
import { logs } from "./commands/logs";
import { move } from "./commands/move";
import { plan } from "./commands/plan";
import { preview } from "./commands/preview";
import { prune } from "./commands/prune";
import type { PullOptions } from "./commands/pull-to";
import type { ReportOptions } from "./commands/report";
import { run, runFile, type BroughtRun } from "./commands/run";
import { pull, stop, waitOnStack } from "./commands/run-control";
import { runsOfProject, runsOfStack } from "./commands/runs";
import { status } from "./commands/status";
import { sweep } from "./commands/sweep";
import { askClouds, listResults, standing } from "./commands/unattended";
import { up } from "./commands/up";
import { dispatch } from "./dispatch";
import {
  execInRun,
  logsOfRun,
  moveRunMeant,
  projectMeant,
  pullRun,
  reportOn,
  runsMeant,
  statusOfRun,
  stopRunsMeant,
  waitForRuns,
} from "./on-runs";
import { runToExit } from "./terminal/exit";
import {
  BARE,
  collected,
  command,
  exitWith,
  HAS_ENDING,
  JSON_FLAG,
  onAnyStack,
  onStack,
  program,
  QUEUE,
  RUN,
  SET,
  splitAtDashes,
  splitFile,
  varied,
  VERBOSE,
  VIA,
  wholeNumber,
  withFile,
  withRuns,
  YES,
} from "./verbs";

program.commandsGroup("Before:");
command("init", "write a file to start from", "local", "ray my-cluster", "--pulumi")
  .argument("[kind]", "local, ssh, ray or hybrid", "local")
  .argument("[folder]", "where to write it", ".")
  .option("--pulumi", "also write a Pulumi project, for plain pulumi up; a cluster.yaml that is there is kept")
  .action(init);

varied(
  command("plan", "check the file and show where its workers would go, offline", "cluster.yaml --json")
    .argument("[file]", "the cluster's YAML file (default: cluster.yaml)")
    .option(...JSON_FLAG),
  plan,
);

onStack("doctor", "check this machine and each host, and say how to fix what is wrong", "cluster.yaml")
  .option(...SET, collected)
  .option(...JSON_FLAG)
  .option("--via <host>", "check that machine as the controller, with its own logins")
  .action(async (typed: string | undefined, options: StackOptions & { via?: string }, verb: Command) => {
    const file = (options.via ?? hasFile(typed, options)) ? chooseFile(typed, options, true) : undefined;
    if (file === undefined) exitWith(await doctor(file, options));
    else await dispatch(verb, file, () => doctor(file, options));
  });

varied(
  onStack("preview", "show what up would change", "--diff", "cluster.yaml --markdown --exit-code > comment.md")
    .option(...VERBOSE)
    .option("--diff", "as --verbose, with each changed input")
    .addOption(new Option("--markdown", "print a pull-request comment").conflicts(["diff", "verbose"]))
    .option("--refresh", "ask the clouds first which VMs still exist")
    .option("--via <host>", "with that machine as the controller")
    .option("--exit-code", "exit with 3 if there are changes"),
  preview,
);

program.commandsGroup("Running:");
command(
  "run",
  "run a command from this folder, here or on other hosts, with no file",
  "-- python train.py",
  "-H gpu1,gpu2 --gpus 1 --from prep --grid lr=1e-3,3e-4 -- python train.py --lr {lr}",
  "--slurm cluster --gpus 8 --checkpoint ckpt --sbatch=--time=4:00:00 -- python train.py",
  "-H gpu1,gpu2 -- python -m lm.train optim.lr=1e-2",
  "-H gpu1 --devices gpu:2 -d --save -- bash train.sh",
)
  .argument("[command...]", "after --, the program and its arguments, which no shell reads")
  .option(
    "-H, --hosts <hosts>",
    "where to run, separated by commas (default: $MUSTER_HOSTS, or this machine)",
    collected,
  )
  .option("--slurm <login>", "as a job on the Slurm cluster with this login node")
  .option("--sbatch <option>", "an option for sbatch, as in --sbatch=--time=4:00:00; may be repeated", collected)
  .option("--hold <time>", "keep the job's nodes for this long after the run, for the next one")
  .option(
    "--gpus <count>",
    "so many free GPUs in all, on as few hosts as will do; with 0 or 1 it is one plain process",
    wholeNumber,
  )
  .option("--devices <which>", "on each host: all, gpu:N, cpu:N or GPU numbers (default: all GPUs, or one CPU rank)")
  .addOption(
    new Option(
      "--per <what>",
      "run it once for each rank, on each host, or in all (default: rank, or worker if it calls a launcher)",
    ).choices(["rank", "worker", "run"]),
  )
  .option("--name <name>", "what to call the run")
  .option("--from <run>", "start with that run's outputs in place, once it has succeeded; may be repeated", collected)
  .option("--grid <name=a,b>", "one run for each value of {name} in the command; may be repeated", collected)
  .option("-e, --env <name[=value]>", "a variable for the run, kept as a secret; may be repeated", collected)
  .option("--env-file <file>", "the variables in a .env file, kept as secrets; may be repeated", collected)
  .option("-i, --interactive", "give this terminal to the one process, as pdb needs")
  .option("--notify <command>", "run this here when the run starts after a wait, recovers or ends")
  .option(
    "--path <folder>",
    "where the code and the environment go on each host, such as '$SCRATCH' (default: the home)",
  )
  .option("--checkpoint <folder>", "the folder that the program saves in and resumes from")
  .option("--resume [run]", "start from the last whole checkpoint of that run, or of the latest")
  .option("--restarts <count>", "how often the ranks start again after a failure (default: 0)", wholeNumber)
  .option("--extra <name>", "also install this extra of the project", collected)
  .option("--group <name>", "also install this dependency group", collected)
  .option("--requirements <file>", "the file that declares the packages (default: found in this folder)")
  .option("--no-python", "use each host's own Python, and make no environment")
  .option("--save", "also write the equivalent cluster.yaml")
  .option("-d, --detach", "return once it has started, and leave it going")
  .option("-s, --stack <name>", "which experiment (default: named after the folder)")
  .option("--replace", "end the folder's last run, or that of --stack, and take its place (default: run beside it)")
  .option(...QUEUE)
  .option(...VIA)
  .addOption(new Option(...YES).hideHelp())
  .passThroughOptions()
  .action(async (words: string[], options: RunFlags) => exitWith(await run(words, options)));

varied(
  onStack(
    "up",
    "make the file true: set up the hosts, publish the run and start its ranks",
    "",
    "cluster.yaml --stack lr-0.1 -y",
    "--set SEED=2 -- --epochs 30",
  )
    .option(...YES)
    .option(...VERBOSE)
    .option("--dry-run", "only preview")
    .option("--add", "refuse to restart or remove anything that is running")
    .option("--rerun", "publish and run again although nothing has changed")
    .option("--run <run>", "run an earlier publish again, as muster runs lists it")
    .option("--resume [run]", "run again, from the last whole checkpoint of that run or of the latest")
    .option(...QUEUE)
    .option(...VIA)
    .option(
      "--refresh",
      "ask the clouds first, so that a VM which is gone is replaced, and one that is stopped is started",
    )
    // ray up takes it. muster keeps no such cache.
    .addOption(new Option("--no-config-cache").hideHelp()),
  up,
);

onStack(
  "sweep",
  "run each point of the file's grid as a stack, and compare their metrics",
  "sweep.yaml -y",
  "sweep.yaml --down",
)
  .option("-y, --yes", "go ahead without a question")
  .option("--dry-run", "only list the points")
  .option("--rerun", "begin again, from the file and the source as they are now")
  .addOption(new Option("--retry", "run again only the points that have not succeeded").conflicts(["rerun", "dryRun"]))
  .addOption(new Option("--down", "take down the points that are up").conflicts(["rerun", "retry", "dryRun"]))
  .option("--sort <metric>", "order the table by this metric, from the lowest")
  .option("--descending", "from the highest")
  .option(...JSON_FLAG)
  .action(async (file: string | undefined, options: StackOptions) =>
    exitWith(await sweep(chooseFile(file, options, true), options)),
  );

onAnyStack("wait", "wait for the run to end, and fail if it does", "--timeout 3600")
  .option("--timeout <seconds>", "give up waiting, with exit status 4", wholeNumber)
  .option(...RUN)
  .action(withRuns(waitForRuns, waitOnStack));

onAnyStack("stop", "end the run and keep the cluster", "--run 5", "--run 2-7", "--stack lr-0.1")
  .option(...RUN)
  .action(withRuns(stopRunsMeant, stop));

onAnyStack(
  "move",
  "have the run save, and go on somewhere else",
  "-H gpu1",
  "--run 5 --slurm cluster --sbatch=--time=8:00:00",
)
  .option("-H, --hosts <hosts>", "on these hosts, separated by commas", collected)
  .option("--slurm <login>", "as a job on that Slurm cluster")
  .option("--sbatch <option>", "an option for that job; may be repeated", collected)
  .option(...RUN)
  .action(withRuns(moveRunMeant, move));

onAnyStack(
  "pull",
  "copy the run's outputs to its results now",
  "",
  "--run 5 --to .",
  "cluster.yaml checkpoints '*.png'",
)
  .argument("[path...]", "only these paths or patterns, whatever run.collect and its limit say")
  .option(...RUN)
  .option("--to <folder>", "also copy them there, at the paths that they had in the working folder")
  .option("-y, --yes", "with --to, overwrite files that differ")
  .action(async (first: string | undefined, rest: string[], options: PullOptions, verb: Command) => {
    // A path such as metrics.json has the ending of a file too.
    const typed = first !== undefined && isClusterFile(first) ? first : undefined;
    const paths = typed !== undefined || first === undefined ? rest : [first, ...rest];
    const meant = await runsMeant(
      typed,
      options.to === undefined ? options : { ...options, run: options.run ?? LATEST },
    );
    if (meant) return pullRun(meant, paths, options, verb);
    if (options.to !== undefined) throw new InputError("This project has no such run. muster runs lists them.");
    const file = chooseFile(typed, options);
    await dispatch(verb, file, () => pull(file, paths, options), ["--", ...paths]);
  });

onStack("down", "stop and remove all that the stack started", "-y", "--stack lr-0.1 --forget gpu3")
  .option(...YES)
  .option(...VERBOSE)
  .option("--forget <hosts>", "give up on these hosts, separated by commas, if they cannot be cleaned")
  .addOption(new Option("--all", "every stack of this project").conflicts(["stack", "verbose"]))
  .action(async (typed: string | undefined, options: DownOptions & { all?: boolean }, verb: Command) => {
    if (typed !== undefined && options.all) throw new InputError("Give a file or --all, and not both.");
    await (options.all ? downAll(options).then(exitWith) : withFile(down)(typed, options, verb));
  });

command("prune", "show what the project's results take, and delete those that you choose", "", "2-7 9")
  .argument("[runs...]", "numbers, names or ranges (default: it asks)")
  .option("-y, --yes", "go ahead without a question")
  .action(async (typed: string[], options: { yes?: boolean }) => exitWith(await prune(typed, options)));

command("rm", "forget a stack that is down, and keep its results", "lr-0.1")
  .argument("<stack>", "its name, as muster ls lists it")
  .action(async (stack: string) => console.log((await remove(stack)).join("\n")));

program.commandsGroup("Looking:");
command("ls", "list every stack, and what is still billed", "--json")
  .option(...JSON_FLAG)
  .action(list);

onStack("gpus", "show each host's GPUs, who holds them, and who waits", "-H gpu1,gpu2", "cluster.yaml --watch")
  .option("-H, --hosts <hosts>", "these hosts in place of the file's, separated by commas", collected)
  .addOption(new Option("--slurm <login>", "the partitions of that Slurm cluster").conflicts("hosts"))
  .option("-w, --watch", "go on asking")
  .option(...JSON_FLAG)
  .action(async (typed: string | undefined, options: GpuOptions, verb: Command) => {
    const named = options.hosts ? "-H" : options.slurm && "--slurm";
    if (typed !== undefined && named) throw new InputError(`Give a file or ${named}, and not both.`);
    const file = !named && hasFile(typed, options) ? chooseFile(typed, options, true) : undefined;
    if (file === undefined) await gpus(file, options);
    else await dispatch(verb, file, () => gpus(file, options));
  });

onAnyStack("status", "ask the hosts how their tunnels, workers and ranks are doing", "--watch", "cluster.yaml --json")
  .option("-w, --watch", "go on asking")
  .option(...JSON_FLAG)
  .option(...RUN)
  .action(withRuns(statusOfRun, status));

onAnyStack("logs", "print the ranks' output, or a setup step's", "-f", "--rank 0 --tail 20", "--step setup --host gpu1")
  .option("-f, --follow", "go on printing, for ranks until they have ended")
  .addOption(new Option(...RUN).conflicts("step"))
  .option("--rank <n>", "only this rank", wholeNumber)
  .option("--host <name>", "only this host")
  .addOption(
    new Option("--step <step>", "this step's output in place of the ranks'").choices([
      "setup",
      "build",
      "supervisor",
      "daemon",
    ]),
  )
  .option("-n, --tail <lines>", "only each log's last lines", wholeNumber)
  .action(withRuns(logsOfRun, logs));

onAnyStack("runs", "list the project's runs, or one stack's", "", "--json")
  .option(...JSON_FLAG)
  .action(async (typed: string | undefined, options: StackOptions, verb: Command) => {
    const history = await projectMeant(typed, options);
    await (history ? runsOfProject(history, options) : withFile(runsOfStack)(typed, options, verb));
  });

command("diff", "show how two runs differ in code, command, variables, packages, inputs and GPUs", "2 5")
  .argument("<run>")
  .argument("<other>")
  .action(diff);

onAnyStack(
  "report",
  "write one HTML page about a run, or one that compares runs",
  "",
  "2 5",
  "2-7 -o grid.html",
  "sweep.yaml",
)
  .argument("[runs...]", "in place of the file, numbers, names or ranges")
  .option(...RUN)
  .option("-o, --output <file>", "where to write it (default: STACK-report.html, or runs-report.html)")
  .action((first: string | undefined, rest: string[], options: ReportOptions, verb: Command) => {
    const isFile = first !== undefined && (HAS_ENDING.test(first) || isClusterFile(first));
    return reportOn(
      isFile ? first : undefined,
      [...(isFile ? [] : [first ?? []]), rest, options.run ?? []].flat(),
      options,
      verb,
    );
  });

onAnyStack("dashboard", "forward Ray's dashboard to this machine", "--port 8265")
  .option("--port <n>", "the port here (default: the dashboard's, or a free one)", wholeNumber)
  .action(withFile(dashboard));

onAnyStack(
  "forward",
  "bring a node's port to this machine, as for TensorBoard or Jupyter",
  "6006",
  "gpu2:8888 --port 9999",
)
  .argument("[ports...]", "PORT on the head or the first worker, or WHERE:PORT, with WHERE as for ssh")
  .option(
    "--port <n>",
    "the port here (default: the same, or a free one); may be repeated",
    (text: string, earlier: readonly number[] | undefined) => [...(earlier ?? []), wholeNumber(text)],
  )
  .action(async (first: string | undefined, rest: string[], options: ForwardOptions, verb: Command) => {
    const [file, ports] = splitFile([first, ...rest], options);
    await dispatch(verb, file, () => forward(file, ports, options), ports);
  });

onAnyStack("ssh", "open a shell in a worker's environment or container", "", "cluster.yaml trainer:1", "gpu2 --bare")
  .argument("[where]", "head, a type, TYPE:INDEX or a host (default: the head, or the first worker)")
  .option(...BARE)
  .action(async (first: string | undefined, second: string | undefined, options: EnterOptions, verb: Command) => {
    const [file, [on, extra]] = splitFile([first, second], options);
    if (extra !== undefined)
      throw new InputError("muster ssh takes no command. Use muster exec --on WHERE -- COMMAND.");
    await dispatch(verb, file, () => enter(file, [], { ...options, on }), on === undefined ? [] : [on]);
  });

onAnyStack(
  "exec",
  "run a command in a worker's environment or container",
  "-- ray status",
  "--all --on trainer -- nvidia-smi -L",
)
  .argument("[command...]", "after --, the program and its arguments")
  .option("--on <where>", "head, a type, TYPE:INDEX or a host (default: the head, or the first worker)")
  .option(...RUN)
  .option("--all", "on every node, or every one that --on names, with prefixed output")
  .option(...BARE)
  .action(async (first: string | undefined, rest: string[], options: EnterOptions, verb: Command) => {
    const [leading, after] = splitAtDashes([first, ...rest]);
    const isNamed = (after.length > 0 && leading.length === 1) || HAS_ENDING.test(leading[0] ?? "");
    const words = [...leading.slice(isNamed ? 1 : 0), ...after];
    const typed = isNamed ? leading[0] : undefined;
    if (words.length === 0) throw new InputError("Give a command, as in: muster exec -- nvidia-smi");
    const meant = options.run === undefined ? undefined : await runsMeant(typed, options);
    if (meant) return execInRun(meant, words, options, verb);
    const file = chooseFile(typed, options);
    await dispatch(verb, file, () => enter(file, words, options), ["--", ...words]);
  });

program.commandsGroup("Other:");
onAnyStack("start", "close a join window whose start is manual or hybrid", "--stack lr-0.1").action(
  withFile(closeWindow),
);

command("join", "offer this box to a controller's runs", "desk --token-file ~/token --persist")
  .argument("<controller>", "HOST or HOST:PORT")
  .option("--token-file <file>", "holds the stack's token (default: the variable MUSTER_TOKEN)")
  .option("--persist", "dial again after each run")
  .option("--devices <which>", "all, GPU numbers such as 0,1, gpu:N or cpu:N", "all")
  .option("--name <name>", "what to be called (default: the host name)")
  .option("--path <folder>", "the root of muster's folder", "~")
  .option("--data-path <folder>", "given to the ranks as MUSTER_DATA_PATH")
  .option("--interface <name>", "as nccl_socket_ifname")
  .action(async (controller: string, options: JoinOptions) => exitWith(await join(controller, options)));

command(
  "env",
  "print the settings under which plain pulumi works on this machine",
  "> pulumi.env && . ./pulumi.env",
).action(async () => {
  const folders = pathFolders(await findToolchain());
  if (folders.length > 0) console.log(`export PATH=${quote(folders.join(path.delimiter))}:"$PATH"`);
  for (const [name, value] of Object.entries(NO_DOWNLOADS)) console.log(`export ${name}=${value}`);
});

command("completion", "print the lines that make Tab complete muster's words", "bash >> ~/.bashrc")
  .addArgument(new Argument("<shell>").choices(["bash", "zsh"]))
  .action(printCompletion);

program
  .command("complete", { hidden: true })
  .argument("[words...]")
  .action((words: string[]) => {
    for (const word of completions(program, words)) console.log(word);
  });

const unattended = (name: string): Command => program.command(name, { hidden: true }).requiredOption("--stack <name>");
unattended("recover").action(({ stack }: { stack: string }) => upForDaemon(stack));
unattended("ask-clouds").action(askClouds);
unattended("standing").argument("<file>").option("--ask-hosts").action(standing);
unattended("list-results").argument("<file>").action(listResults);
unattended("run-file")
  .argument("<file>")
  .option("--detach")
  .option("--queue")
  .option("--resume [run]")
  .option("--empties-output")
  .requiredOption("--id <id>")
  .requiredOption("--number <number>", "in the other machine's history", wholeNumber)
  .option("--beside <stack>", "another stack of the folder", collected)
  .action(async (file: string, options: BroughtRun) => exitWith(await runFile(file, options)));
program.command("batch", { hidden: true }).action(serveBatch);

program.helpCommand(true);
process.once("exit", leaveReceipt);
runToExit(() => program.parseAsync());
