"""clone_environment.py OLD NEW: copies a virtual environment of another stack, with the tools and Pythons beside it.

Installers replace a file and never write into one, so the files are hard links. Those that name their own place are
written anew. The Python may be as old as 3.6.
"""

import os
import re
import shutil
import sys

NAMES_ITS_PLACE = re.compile(r"/(bin|\.muster-bin)/[^/]+$|\.(cfg|pth|egg-link)$|editable[^/]*\.py$|/poetry/poetry$")
RECORDS = (".muster-whole", ".muster-made")
LARGEST_SCRIPT = 1 << 20

old, new = sys.argv[1:]
# What lies ahead of .muster is the same in both, and may be quoted in any way.
old_end, new_end = (path[path.rindex(".muster/") :] for path in (old, new))


def moved(text: bytes) -> bytes:
    for was, now in ((old_end, new_end), (os.path.dirname(old_end), os.path.dirname(new_end))):
        text = text.replace(os.fsencode(was), os.fsencode(now))
    return text


def clone_file(source: str, target: str) -> None:
    if NAMES_ITS_PLACE.search(source) and os.path.getsize(source) < LARGEST_SCRIPT:
        with open(source, "rb") as file:
            text = file.read()
        if b"\0" not in text and moved(text) != text:
            with open(target, "wb") as file:
                file.write(moved(text))
            shutil.copymode(source, target)
            return
    os.link(source, target)


def clone(source: str, target: str) -> None:
    present = set(os.listdir(target)) if os.path.isdir(target) else set()
    os.makedirs(target, exist_ok=True)
    for entry in os.scandir(source):
        copy = os.path.join(target, entry.name)
        if entry.is_dir(follow_symlinks=False):
            clone(entry.path, copy)
        elif entry.name in present or entry.name in RECORDS:
            continue
        elif entry.is_symlink():
            os.symlink(moved(os.fsencode(os.readlink(entry.path))), copy)
        else:
            clone_file(entry.path, copy)


for tools in ("bin", "pythons", "poetry"):
    beside_old, beside_new = (os.path.join(os.path.dirname(path), tools) for path in (old, new))
    if os.path.isdir(beside_old):
        clone(beside_old, beside_new)
clone(old, new)
