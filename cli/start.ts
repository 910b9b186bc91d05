// `npm start`: brings up the dev stack as Pulumi.dev.yaml configures it, and shows what came of it.
import { readFileSync } from "node:fs";
import * as path from "node:path";
import * as yaml from "yaml";
import { EXIT } from "../config/user-error";
import { PACKAGE_ROOT, quote } from "../host/shell";
import { recallStack } from "../operations/stack/target";
import { runFolder } from "../store/results/results";
import { up } from "./commands/up";
import { runToExit } from "./terminal/exit";

runToExit(async () => {
  const stack = "dev";
  const { config } = yaml.parse(readFileSync(path.join(PACKAGE_ROOT, "Pulumi.dev.yaml"), "utf8")) as {
    config: { "muster:file": string };
  };
  const file = path.resolve(PACKAGE_ROOT, config["muster:file"]);
  process.exitCode = await up(file, { stack, yes: true, config });
  if (process.exitCode !== EXIT.done) return;

  const { ledger, run } = (await recallStack(file, { stack })).memory;
  if (ledger?.results && run)
    console.log(`\nThe trained model is ${runFolder(ledger.results, run.id)}/localhost/trainer-0/model.json`);
  const target = `${quote(path.relative(process.cwd(), file))} --stack ${stack}`;
  console.log(`\nEvery rank's log:  bin/muster logs ${target}`);
  console.log(`Run it again:      bin/muster up ${target} --rerun`);
  console.log(`Tear it down:      bin/muster down ${target}`);
});
