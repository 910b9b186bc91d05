import * as path from "node:path";
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

// Imports go one way: each folder imports only from those before it. See docs/development.md.
const ORDER = [
  ["config", "plan", "host", "toolchain/internals", "toolchain"],
  ["store/project", "store/migrations", "store", "store/source", "store/results", "store/history"],
  ["sources/owned", "sources/cloud", "sources/joiners", "sources/slurm", "sources"],
  ["run/lifecycle", "run/hosts", "run/publish", "run/checkpoints/migrations", "run/checkpoints", "run/outputs"],
  ["run/migrations", "run/queue", "run/network", "run/launch", "run/reconcile", "run/steps"],
  ["components/shared", "components/cloud", "components/cloud/aws", "components/cloud/gcp", "components"],
  ["operations/pulumi", "operations/stack", "operations/doctor", "operations/join", "operations/sweep"],
  ["operations/via", "operations", "operations/history", "operations/submit"],
  ["daemon", "cli/render", "cli/terminal", "cli/commands", "cli", "tools", "."],
].flat();

function whyRefused(folder, { source, importKind }) {
  const isComponent = (name) => name === "." || name.startsWith("components");
  if (source.value.startsWith("@pulumi/")) {
    const isInternal = source.value.startsWith("@pulumi/pulumi/");
    return folder.startsWith("toolchain") || (isComponent(folder) && !isInternal) ? "" : "It is Pulumi's.";
  }
  const imported = source.value.startsWith(".") ? path.dirname(path.join(folder, source.value)) : undefined;
  if (folder === "run/lifecycle" && importKind !== "type" && !/^(config|plan|run\/lifecycle)$/.test(imported))
    return "The lifecycle is pure.";
  if (imported === undefined) return "";
  if (!ORDER.includes(folder) || !ORDER.includes(imported)) return "Give each folder its place in eslint.config.mjs.";
  if (isComponent(imported) && !isComponent(folder)) return "Only the program loads the components.";
  return ORDER.indexOf(imported) > ORDER.indexOf(folder) ? `${imported} comes after ${folder}.` : "";
}

const order = {
  create: (context) => ({
    ImportDeclaration(node) {
      const why = whyRefused(path.relative(import.meta.dirname, path.dirname(context.filename)) || ".", node);
      if (why) context.report({ node, message: `${node.source.value} cannot be imported here. ${why}` });
    },
  }),
};

const ONE_AT_A_TIME = "Declare one thing on a line.";
const NEEDLESS_SPREAD = "Write these out.";

export default defineConfig(
  { ignores: ["dist/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ["**/*.ts"],
    ignores: ["test/**", "bench/**"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: "tsconfig.check.json" } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": [
        "error",
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
    },
  },
  {
    files: ["{test,bench}/**/*.ts"],
    extends: [typescript.configs.recommended],
    languageOptions: { globals: globals.mocha },
  },
  { files: ["{host/scripts,bench}/**/*.js"], languageOptions: { sourceType: "commonjs" } },
  {
    files: ["**/*.ts"],
    ignores: ["test/**", "bench/**", "examples/**"],
    plugins: { muster: { rules: { order } } },
    rules: {
      "muster/order": "error",
      "no-restricted-imports": [
        "error",
        {
          name: "node:child_process",
          importNames: ["exec", "execSync", "execFile", "execFileSync", "spawnSync"],
          message: "Use host/program.ts.",
        },
      ],
      "no-restricted-syntax": [
        "error",
        {
          selector: "VariableDeclarator[id.type=ArrayPattern] > ArrayExpression.init:not(:has(> SpreadElement))",
          message: ONE_AT_A_TIME,
        },
        { selector: "ObjectExpression > SpreadElement > ObjectExpression", message: NEEDLESS_SPREAD },
        { selector: "ArrayExpression > SpreadElement > ArrayExpression", message: NEEDLESS_SPREAD },
      ],
    },
  },
);
