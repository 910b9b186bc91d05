"""check_torch.py VENDOR DRIVER CUDA: fails if torch cannot use such GPUs, with 2 if another build might.

Importing torch takes seconds, so that is done only to confirm a refusal. The Python may be as old as 3.6.
"""

import importlib
import os
import runpy
import sys
from importlib.util import find_spec

# With one of these, torch may be there only to load the data.
OTHERS = ("jax_plugins", "tensorflow", "cupy", "paddle", "mxnet")


def main(vendor: str, driver: str, newest: str) -> int:
    spec = find_spec("torch")
    file = os.path.join(os.path.dirname(spec.origin or ""), "version.py") if spec else ""
    if not os.path.isfile(file) or any(map(find_spec, OTHERS)):
        return 0
    built = runpy.run_path(file)
    cuda, hip = built.get("cuda"), built.get("hip")
    fits = hip if vendor == "amd" else cuda and (int(cuda.split(".")[0]) <= int(newest) or int(newest) >= 13)
    if fits or importlib.import_module("torch").cuda.is_available():
        return 0
    target = f"CUDA {cuda}" if cuda else f"ROCm {hip}" if hip else "the CPU"
    host = "this host has AMD's GPUs" if vendor == "amd" else f"this host's driver, {driver}, runs up to CUDA {newest}"
    print(
        f"torch {built['__version__']} is built for {target}, and {host}.",
        "So the run would hold GPUs that it cannot use. Declare a build that fits,",
        "or run on the CPU with --devices cpu:1 (local_devices in a file).",
        sep="\n",
        file=sys.stderr,
    )
    return 2 if cuda else 1


sys.exit(main(*sys.argv[1:]))
