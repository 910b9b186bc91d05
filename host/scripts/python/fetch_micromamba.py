"""fetch_micromamba.py DESTINATION: takes micromamba out of conda-forge's package, on this host's conda server.

A host's own Python may be as old as 3.6.
"""

import io
import os
import platform
import re
import sys
import tarfile
from urllib import request

PACKAGE = "micromamba-2.9.0-0.tar.bz2"


def server() -> str:
    named = [os.environ.get(name) for name in ("MAMBA_CHANNEL_ALIAS", "CONDA_CHANNEL_ALIAS")]
    for file in map(os.path.expanduser, ("~/.mambarc", "~/.condarc", "/etc/conda/.condarc")):
        if os.path.isfile(file):
            with open(file, encoding="utf-8", errors="replace") as text:
                named += re.findall(r"""(?m)^channel_alias:\s*["']?([^\s"']+)""", text.read())
    return next(filter(None, named), "https://conda.anaconda.org").rstrip("/")


def main(destination: str) -> None:
    system = "osx" if sys.platform == "darwin" else "linux"
    machine = platform.machine().replace("x86_64", "64")
    with request.urlopen(f"{server()}/conda-forge/{system}-{machine}/{PACKAGE}", timeout=30) as answer:
        program = tarfile.open(fileobj=io.BytesIO(answer.read())).extractfile("bin/micromamba")
    assert program
    with open(destination + ".new", "wb") as file:
        file.write(program.read())
    os.chmod(destination + ".new", 0o755)
    os.replace(destination + ".new", destination)


try:
    main(*sys.argv[1:])
except (OSError, tarfile.TarError) as error:
    sys.exit(f"No micromamba from conda-forge: {error}")
