"""ask_as_stranger.py ADDRESS: prints "admitted VERSION" if the Ray there answers one who has no token."""

import contextlib
import sys

import ray

# ray.init() would go on trying for 20 s where it is turned away. A Ray that lacks this client is older than tokens.
CLIENT = getattr(ray._raylet, "GcsClient", None)

with contextlib.suppress(Exception):
    if CLIENT:
        CLIENT(address=sys.argv[1]).get_all_node_info()
    print("admitted", ray.__version__)
