"""follow_tree.py TREE STAMP KIND FOLDER: frees this environment from the tree that it was made in.

A package that is installed as editable then runs from $MUSTER_TREE, which is each run's own. What its build has left
in the tree since STAMP, such as a compiled extension, is kept in the environment for the later trees.
"""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

OWN_TREE = '__import__("os").environ.get("MUSTER_TREE", "/nonexistent")'


def path_line(inside: str) -> str:
    return f"import sys; sys.path.append({OWN_TREE} + {inside!r})"


def follow(site: Path, tree: str) -> None:
    for file in site.glob("*.pth"):
        lines = file.read_text().splitlines()
        if any(f"{line}/".startswith(f"{tree}/") for line in lines):
            replace(file, "\n".join(path_line(each[len(tree) :]) if each.startswith(tree) else each for each in lines))
    for file in site.glob("_*editable*.py"):
        replace(file, re.sub(f"(['\"]){re.escape(tree)}", lambda found: f"{OWN_TREE} + {found[1]}", file.read_text()))


def replace(file: Path, text: str) -> None:
    """It may be a hard link into uv's cache."""
    file.unlink()
    file.write_text(text + "\n")


def keep_new_files(tree: str, since: float) -> None:
    for folder, inner, names in os.walk(tree):
        inner[:] = [name for name in inner if name not in ("build", "target", "__pycache__", ".git")]
        for file in (Path(folder, name) for name in names):
            facts = file.lstat()
            if facts.st_ctime > since and facts.st_nlink == 1:
                kept = Path(sys.prefix, ".muster-files", file.relative_to(tree))
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, kept, follow_symlinks=False)


def main(tree: str, stamp: str, kind: str, folder: str) -> None:
    site = Path(sysconfig.get_paths()["purelib"])
    for spelling in {os.path.normpath(tree), os.path.realpath(tree)}:
        follow(site, spelling)
    # uv does not install a project that names no build system, though pip would.
    if kind in ("lock", "project", "poetry") and Path(tree, folder, "src").is_dir():
        (site / "zz-muster-src.pth").write_text(path_line(os.path.normpath(f"/{folder}/src")) + "\n")
    keep_new_files(tree, os.stat(stamp).st_mtime)


main(*sys.argv[1:])
