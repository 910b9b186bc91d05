"""Hands `ray start` and `ray stop` to muster's shim, however a hook calls them: by path, under nohup, from a script.

Python loads this at start-up, since hooks run with its folder on PYTHONPATH.
"""

import importlib
import os
import sys

HERE: str = os.path.dirname(os.path.abspath(__file__))
ARGUMENTS: "list[str]" = getattr(sys, "argv", None) or [""]

if os.path.basename(ARGUMENTS[0]) == "ray" and {"start", "stop"} & set(ARGUMENTS[1:]):
    SHIM: str = os.path.join(HERE, "ray.sh")
    os.execvp("bash", ["bash", "--norc", "-p", SHIM, sys.executable, ARGUMENTS[0], "--", *ARGUMENTS[1:]])

# Any other program gets the sitecustomize that this one hides.
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
OURS = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = OURS
