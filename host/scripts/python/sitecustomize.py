"""Hands `ray start` and `ray stop` to muster's shim, however a hook calls them: by path, under nohup, from a script.

Python loads this at start-up, since hooks run with its folder on PYTHONPATH. Ray's own processes have the copy in
tasks/ instead, which notes their working folders for task-files.sh.
"""

import contextlib
import fcntl
import importlib
import os
import sys

HERE: str = os.path.dirname(os.path.abspath(__file__))
ARGUMENTS: "list[str]" = getattr(sys, "argv", None) or [""]
# 9 September 2001.
CAME_WITH_THE_JOB = 1_000_000_000


def note_working_folder(package: str) -> None:
    """The first process to start there does it, and the others wait for that, so no task has written yet."""
    parts = package.split(os.sep)
    if parts[-2] != "working_dir_files":
        return
    with open(os.path.join(HERE, f"{parts[-4]}{parts[-1]}.folder"), "a+") as note:
        fcntl.flock(note, fcntl.LOCK_EX)
        if note.seek(0, os.SEEK_END) > 0:
            return
        for folder, _, names in os.walk(package):
            for name in names:
                os.utime(os.path.join(folder, name), (CAME_WITH_THE_JOB, CAME_WITH_THE_JOB), follow_symlinks=False)
        note.write(package)


if os.path.basename(HERE) == "tasks":
    with contextlib.suppress(OSError):
        note_working_folder(os.getcwd())
elif os.path.basename(ARGUMENTS[0]) == "ray" and {"start", "stop"} & set(ARGUMENTS[1:]):
    SHIM: str = os.path.join(HERE, "ray.sh")
    os.execvp("bash", ["bash", "--norc", "-p", SHIM, sys.executable, ARGUMENTS[0], "--", *ARGUMENTS[1:]])

# Any other program gets the sitecustomize that this one hides.
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
OURS = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = OURS
