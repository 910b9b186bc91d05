import assert from "node:assert/strict";
import * as path from "node:path";
import { valuesOf } from "../../operations/stack/variations";
import { loadText } from "../../config/load";
import { choosesWhatRuns } from "../../config/variables";
import { ChosenValues } from "../../run/reconcile/chosen-values";
import { isGivenAtStart, lineOf, needsOf } from "../../run/reconcile/needed-variables";
import { containerToken, environmentOf } from "../../run/reconcile/node-changes";
import { jobKey } from "../../run/reconcile/run-key";
import { StackRecord } from "../../store/record";
import { planCluster } from "../../plan/plan";
import { driverEnvironment, rankEnvironment, workerEnvironment } from "../../plan/rank-environment";
import { withKit } from "../support/kit";
import { scratch } from "../support/process";

function modelOf({ type = {}, publish = {}, run = {} }, variables = {}) {
  const w = { compatible_ips: ["a"], local_devices: { cpu: 1 }, ...type };
  const file = { available_node_types: { w }, publish: { source: ".", command: "true", ...publish }, run };
  return loadText(JSON.stringify(file, null, 1), "c.yaml", { variables });
}

describe("the variables that a run needs of its host", () => {
  const namesOf = (words = []) => words.filter((_, index) => index % 3 === 0).join(" ");
  const needed = (command, run = {}) =>
    namesOf(needsOf({ model: modelOf({ publish: { command }, run }, { HERE: "1" }) }).run_needs);

  it("are those that a command uses and nothing gives it", () => {
    const cases = {
      "python t.py --lr=${LR} ${HERE}": "LR",
      'python t.py --lr=$LR "$HERE" ${host:SEED}': "LR HERE SEED",
      "python t.py LR=${LR}": "LR",
      "LR=3 python t.py --lr=${LR}": "LR",
      "export LR=${LR}; python t.py": "LR",
      "bash -c 'python t.py ${LR}'": "LR",
      'echo "$(cat ${LIST})" >${OUT}': "LIST OUT",
      "cat <<END >c.yaml\nlr: $LR\nEND\necho ${B}": "LR B",
      "echo it\\'s # ${NOT}\necho ${#a} ${LR}": "LR",
      "grep -n ${WORD} log": "WORD",
      [`python -c "train(lr='$LR')" --name "it's \${NAME}"`]: "LR NAME",
      "python t.py `cat $LIST` <(head -$N log) | tee $((${K} + 1)).log": "LIST N K",
      "echo ${MUSTER_NODE_RANK} ${MUSTER_CHECKPOINT_DIR}": "MUSTER_NODE_RANK MUSTER_CHECKPOINT_DIR",
    };
    assert.deepEqual(Object.fromEntries(Object.keys(cases).map((line) => [line, needed(line)])), cases);
    assert.equal(needed("echo ${RANK} ${MUSTER_NODE_RANK}", { per: "worker" }), "RANK");
  });

  it("are none that it assigns, asks after or leaves to another program", () => {
    const lines = [
      "python t.py ${LR-} ${A:-1} ${B:+--b=${B}} ${C:-${D}} ${host:E-} $${F} \\$G $$ $1 $@",
      "echo ${RANK} $LOCAL_RANK ${MUSTER_OUTPUT_DIR} ${PIPESTATUS} $BASH_REMATCH",
      "for lr in 1 2; do python t.py ${lr}; done",
      "for ((i = 0; i < 3; i++)); do echo $i; done",
      "while IFS=, read -r a b; do echo ${a} $b; done <list",
      "X=1; Y=$(date +%s) && Z+=(a b)\nif true; then W='a b'; fi; echo ${X} $Y $Z $W",
      "f() { local v=1 w; echo $v $w; }; export E=1; printf -v p %s 1; echo $E $p",
      "case $MODE in a) N=1 ;; *) N=2 ;; esac; echo $N",
      'PYTHONPATH=$PYTHONPATH:. LD_LIBRARY_PATH="lib:${LD_LIBRARY_PATH}" python t.py',
      '[ -z "${DEBUG}" ] || echo $DEBUG; [ "$FAST" = 1 ]',
      "X=1 sh -c 'echo ${X}; for i in 1; do echo ${i}; done'",
      "awk '{print $NF}' log; echo \"$(awk '{print $NF}' log)\"",
      "python - <<'END'\nprint('$x')\nEND",
      "conda activate lm; echo ${CONDA_PREFIX}",
      "export $(cat vars); echo ${LR}",
      'N="$(python3 -c "import os; print(os.cpu_count())")"; STAMP="$(date "+%F %T")"; echo $N "$STAMP"',
      "NAME=${TITLE// /_}; echo $NAME",
      'RUSTFLAGS="$RUSTFLAGS -C target-cpu=native" cargo run',
      "function setup { OUT=a; }; setup; echo $OUT; f() { echo $ARG; }; ARG=1 f",
      "declare -A a=([x]=1); mapfile -t lines <f; ((n++)) || :; echo $a $lines $n; [[ -n $OPT ]] && echo $OPT",
    ];
    assert.deepEqual(
      lines.filter((line) => needed(line) !== ""),
      [],
    );
  });

  it("are also those of the build, the arguments and the interpreter, each with its line", () => {
    const publish = { command: undefined, bin: "t", build: "make ${OPT} ${RANK}" };
    const args = ["${host:A}", "${host:B-}", "${RANK}", "$${host:C}"];
    const needs = needsOf({
      model: modelOf({ publish: { ...publish, args }, run: { interpreter: "${host:VENV}/python" } }),
    });
    assert.deepEqual([namesOf(needs.build_needs), namesOf(needs.run_needs)], ["OPT RANK", "A VENV"]);
    assert.match(needs.build_needs[2], /^c.yaml:15: publish.build uses \$\{OPT\}, which is not set\n.*\$\{OPT-\}/);
  });

  it("are none that muster sets for a rank, a worker or a driver", () => {
    const world = { runId: "r", size: 2, workers: 1, masterPort: 1, controller: {}, nodes: [] };
    const member = { host: "a", firstRank: 0, vendor: "cpu", devices: [0, 1], link: { name: "e", routed: true } };
    const settings = { path: "~", env: {} };
    for (const [run, { defaults, shared }] of [
      [{ launcher: "ranks" }, rankEnvironment(world, member, 0, settings)],
      [{ launcher: "ranks", per: "worker" }, workerEnvironment(world, member, 0, settings)],
      [{ launcher: "ray" }, driverEnvironment(world, settings)],
    ])
      assert.deepEqual(
        Object.keys({ ...defaults, ...shared }).filter((name) => !isGivenAtStart({ run }, name)),
        [],
      );
  });

  it("may come from a file that it sources, and stop the command if they have not", async () => {
    const folder = scratch({ "sets.sh": "LR=3", "other.sh": "# LR\nSEED=1", "more.sh": ". ./other.sh" });
    const outcomes = [];
    for (const file of ["sets.sh", "other.sh", "more.sh"]) {
      const model = modelOf({ publish: { command: `. ./${file}; echo --lr=\${LR}` } });
      const given = { folder, runs_here: true, needs: needsOf({ model }).run_needs, line: lineOf({ model }) };
      const { output } = await withKit('cd "$folder"; check_needs "${needs[@]}"; bash -c "$line"', given);
      outcomes.push(/--lr=.*|uses \S+|LR is not set/.exec(output)?.[0]);
    }
    assert.deepEqual(outcomes, ["--lr=3", "uses ${LR},", "LR is not set"]);
  });

  it("stop the command from within a pipeline too, unless the run is recovering", async () => {
    const model = modelOf({ publish: { command: 'eval :; echo "--lr=${LR}" | cat; echo done' } });
    const outcome = (recovery) => withKit('bash -ec "$line"', { line: lineOf({ model, recovery }) });
    const [refused, recovered] = [await outcome(undefined), await outcome({})];
    assert.match(refused.output, /LR is not set/);
    assert.deepEqual([refused.status, refused.stdout, recovered.stdout], [143, "", "--lr=\ndone\n"]);
  });

  it("take --set in place of a default", () => {
    const file = path.join(scratch({ "c.yaml": "publish:\n  command: t ${LR-} ${N:-2}" }), "c.yaml");
    const values = valuesOf(file, { set: ["LR=3", "N=4"] });
    assert.equal(lineOf({ model: modelOf({ publish: { command: "t ${LR-} ${N:-2} ${M-}" } }, values) }), "t 3 4 ${M-}");
  });
});

describe("a new value of a variable", () => {
  const FILE = {
    type: {
      worker_env_commands: ["conda activate ${ENV}; export PATH=bin:${PATH}"],
      worker_setup_commands: ["pip install torch==${TORCH}; hf login ${HF_TOKEN}"],
      docker: { image: "i", container_name: "c", run_options: ["--shm-size=${SHM}"] },
    },
    publish: { build: "make ${OPT} ${AWS_SECRET_ACCESS_KEY}" },
  };
  const VALUES = { ENV: "a", TORCH: "2", SHM: "1g", OPT: "O0", PATH: "/a", HF_TOKEN: "t", AWS_SECRET_ACCESS_KEY: "k" };
  function keysOf(values, ledger) {
    const model = modelOf(FILE, values);
    const [chosen, plan] = [new ChosenValues(model, ledger, "salt"), planCluster(model)];
    const job = jobKey({ model, memory: new StackRecord("cluster", []), source: undefined, salt: "salt", chosen }, "");
    const node = JSON.stringify(environmentOf(plan.nodes[0].setup, chosen));
    return { job, node, container: containerToken(plan.nodes[0], plan, chosen), values: chosen.record };
  }
  const changed = (before, values) =>
    ["job", "node", "container"].filter((key) => keysOf(values, before)[key] !== before[key]).join(" ");

  for (const [stack, ledger] of Object.entries({ "a new stack": undefined, "one with no record of its values": {} }))
    it(`counts as an edit of what uses it in ${stack}, unless it is a credential or the terminal's`, () => {
      const before = keysOf(VALUES, ledger);
      assert.deepEqual(
        Object.keys(VALUES).map((name) => changed(before, { ...VALUES, [name]: "other" })),
        ["job node", "job node", "job node container", "job", "", "", ""],
      );
      assert.deepEqual([changed(before, VALUES), changed(before, { OPT: "O0" })], ["", ""]);
      assert.equal(changed(before, { ...VALUES, OPT: undefined }), "job");
    });

  it("chooses what runs unless its name is plainly a credential's", () => {
    const credentials = ["HF_TOKEN", "TOKEN2", "WANDB_API_KEY", "AWS_ACCESS_KEY_ID", "DB_PASS", "GH_PAT", "PGPASSWORD"];
    const choices = ["DATASET_KEY", "EOS_TOKEN", "TOKEN_BUDGET", "MAX_TOKENS", "KEY_DIM", "PASS_K", "BYPASS"];
    assert.deepEqual([...credentials, ...choices].filter(choosesWhatRuns), choices);
  });

  it("is missed by a hook that has had it, unless that has a default", () => {
    const file = { type: { worker_env_commands: ["conda activate ${ENV} ${HF_TOKEN} ${OWN} ${N:-2}"] } };
    const before = new ChosenValues(modelOf(file, { ENV: "a", HF_TOKEN: "t", "N:-2": "3" }), undefined, "salt");
    const after = new ChosenValues(modelOf(file), { values: before.record }, "salt");
    assert.deepEqual([before.lacking, after.lacking], [[], ["ENV"]]);
    assert.notDeepEqual(after.inHooks(["${N:-2}"]), before.inHooks(["${N:-2}"]));
  });

  it("adds nothing to the keys of a stack that has no record of its values", () => {
    const [stored, bare] = [keysOf(VALUES, {}), keysOf({}, undefined)];
    assert.deepEqual({ ...stored, values: null }, { ...bare, values: null });
  });
});
