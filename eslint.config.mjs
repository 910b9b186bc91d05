import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

// Imports go one way. Each folder names the folders that it may import from.
const layers = {
  config: [],
  plan: ["config"],
  host: ["config", "plan"],
  toolchain: ["config", "plan", "host"],
  controller: ["config", "plan", "host", "toolchain"],
  components: ["config", "plan", "host", "toolchain", "controller"],
  tools: ["config", "host"],
  cli: ["config", "plan", "host", "controller", "toolchain"],
};
const usesPulumi = ["components", "toolchain"];

function importRule(layer, allowed) {
  const others = Object.keys(layers).filter((name) => name !== layer && !allowed.includes(name));
  const group = [
    ...others.flatMap((name) => ["..", "../..", "../../.."].map((up) => `${up}/${name}/**`)),
    ...(usesPulumi.includes(layer) ? [] : ["@pulumi/*"]),
    ...(layer === "toolchain" ? [] : ["@pulumi/pulumi/*"]),
  ];
  return {
    files: [`${layer}/**/*.ts`],
    rules: { "no-restricted-imports": ["error", { patterns: [{ group, message: "See docs/development.md." }] }] },
  };
}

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
  Object.entries(layers).map(([layer, allowed]) => importRule(layer, allowed)),
);
