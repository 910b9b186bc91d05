import assert from "node:assert/strict";
import { replyOfFormat1 } from "../../store/migrations/steps";
import { usableGpus } from "../../plan/gpus";
import { Records } from "../../plan/records";

describe("the GPUs that a worker may use", () => {
  const radeons = (count, version = 90402) => [
    `amd ${count}`,
    ...Array.from(
      { length: count },
      (_, i) => `amd-gpu gfx_target_version=${version} unique_id=${2n ** 63n + BigInt(i)}`,
    ),
  ];
  const AMD = [...radeons(8), "nvidia-exit absent"];
  const NVIDIA = ["nvidia-exit 0", ...[0, 1, 2, 3].map((i) => `nvidia ${i}, GPU-a${i}f, H100, 80 MiB`)];
  const cases = [
    [AMD, "CUDA_VISIBLE_DEVICES=2", "amd 2"],
    [AMD, "ROCR_VISIBLE_DEVICES=4,5,6,7 HIP_VISIBLE_DEVICES=0,1", "amd 4,5"],
    [AMD, "ROCR_VISIBLE_DEVICES=7,3 HIP_VISIBLE_DEVICES=0 CUDA_VISIBLE_DEVICES=1", "amd 7"],
    [AMD, "ROCR_VISIBLE_DEVICES=GPU-8000000000000003", "amd 3"],
    [NVIDIA, "CUDA_VISIBLE_DEVICES=GPU-a2,0,-1,3", "nvidia 2,0"],
    [NVIDIA, "HIP_VISIBLE_DEVICES=1", "nvidia 0,1,2,3"],
    [NVIDIA, "CUDA_VISIBLE_DEVICES=", /hides all 4/],
    [NVIDIA, "CUDA_VISIBLE_DEVICES=MIG-1234", /names a MIG instance/],
    [[...NVIDIA, ...radeons(1, 100306)], "", /^nvidia 0,1,2,3 passing over 1 built-in AMD GPU/],
    [[...NVIDIA, ...radeons(1)], "", /4 NVIDIA and 1 AMD/],
    [["amd 2", radeons(1, 100306)[1], radeons(1)[1], "nvidia-exit absent"], "", /^amd 1 passing over/],
    [[...radeons(1, 110501), "nvidia-exit absent"], "", "amd 0"],
  ];
  const outcome = (lines) => {
    const found = usableGpus(new Records(lines.join("\n")), "w-0");
    return found.why ?? [found.vendor, found.devices, found.note].filter(Boolean).join(" ");
  };

  for (const [host, masks, expected] of cases)
    it(`are ${expected} under "${masks}"`, () => {
      const found = outcome([...host, ...masks.split(" ").map((pair) => `mask - ${pair}`)]);
      (typeof expected === "string" ? assert.equal : assert.match)(found, expected);
    });

  it("go by the worker's own mask, or lack of one, before the login's, and by an earlier release's report", () => {
    const login = [...NVIDIA, "mask - CUDA_VISIBLE_DEVICES=1"];
    const reports = [
      [...login, "mask w-0 CUDA_VISIBLE_DEVICES=3"],
      [...login, "mask w-0 "],
      login,
      [...NVIDIA, replyOfFormat1("nvidia-mask 2")],
    ];
    assert.deepEqual(reports.map(outcome), ["nvidia 3", "nvidia 0,1,2,3", "nvidia 1", "nvidia 2"]);
  });
});
