"""Prints each package that an installer other than conda has put in this environment, as a line of a requirements file.

One that comes from the run's own files is left out. The Python may be as old as 3.6.
"""

import json
import re
import sysconfig
from pathlib import Path


def text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8") if file.is_file() else ""


def line_for(record: Path) -> str:
    name, _, version = record.stem.partition("-")
    name = re.sub(r"[_.]+", "-", name).lower()
    origin = json.loads(text_of(record / "direct_url.json") or "{}")
    if "vcs_info" in origin:
        within = "#subdirectory=" + origin["subdirectory"] if "subdirectory" in origin else ""
        url = re.sub(r"^(https?://)[^/]*@", r"\1", origin["url"])
        return "{} @ {vcs}+{}@{commit_id}{}".format(name, url, within, **origin["vcs_info"])
    is_local = "dir_info" in origin or origin.get("url", "").startswith("file:")
    return "" if is_local or text_of(record / "INSTALLER").strip() == "conda" else f"{name}=={version}"


for line in sorted(map(line_for, Path(sysconfig.get_paths()["purelib"]).glob("*.dist-info"))):
    if line:
        print(line)
