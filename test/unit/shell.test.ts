import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fc from "fast-check";
import * as yaml from "yaml";
import { workerKit } from "../../host/kit";
import { assignments } from "../../host/shell";
import { planOf, problemsOf, SEEDED } from "../support/files";
import { hostileText } from "../support/hostile";

describe("quoting", () => {
  it("carries any text through settings nested in settings", () => {
    const values = fc.sample(hostileText, { ...SEEDED, numRuns: 1000 });
    const input = `${assignments({ outer: assignments({ inner: [assignments({ values })] }) })}
      eval "$outer"; eval "$(printf 'again=%q' "\${inner[0]}")"; eval "$again"; printf '%s\\0' "\${values[@]}"`;
    assert.deepEqual(execFileSync("bash", ["-s"], { input, encoding: "utf8" }).split("\0").slice(0, -1), values);
  });
});

describe("words that ssh or Docker would read for themselves", () => {
  const typed = (type, rest = {}) => ({ available_node_types: { t: { compatible_ips: ["a"], ...type } }, ...rest });
  const worker = (keys) => ({
    cluster: {
      controller: { host: "desk", path: "~" },
      workers: [{ host: "a", local_devices: { cpu: 1 }, nccl_socket_ifname: "eth0", path: "~", ...keys }],
    },
  });
  const FILES = {
    compatible_ips: (word) => typed({ compatible_ips: [word] }),
    head_ip: (word) => typed({}, { provider: { head_ip: word } }),
    ssh_user: (word) => typed({}, { auth: { ssh_user: word } }),
    image: (word) => typed({ docker: { image: word } }),
    container_name: (word) => typed({ docker: { image: "i", container_name: word } }),
    host: (word) => worker({ host: word }),
    target: (word) => worker({ ssh: { target: word } }),
    user: (word) => worker({ ssh: { user: word } }),
  };
  const dangerous = fc.oneof(
    fc.constantFrom("-oProxyCommand=sh", "--privileged", "-"),
    hostileText.filter((text) => /['"`;&|<(\s]/.test(text)).map((text) => `a${text}b`),
  );

  for (const [key, fileWith] of Object.entries(FILES)) {
    it(`are refused in ${key} with a leading dash or a shell's punctuation`, () => {
      planOf(yaml.stringify(fileWith("plain")));
      const isRefused = (word) => assert.match(problemsOf(yaml.stringify(fileWith(word))).join(), new RegExp(key));
      fc.assert(fc.property(dangerous, isRefused), { ...SEEDED, numRuns: 40 });
    });
  }
});

it("the kit has no two functions of one name, of which the later would win without a word", () => {
  const names = [...workerKit().text.matchAll(/^(\w+)\(\) [{(]/gm)].map(([, name]) => name);
  assert.ok(names.length > 300);
  assert.deepEqual(
    names.filter((name, index) => names.indexOf(name) !== index),
    [],
  );
});
