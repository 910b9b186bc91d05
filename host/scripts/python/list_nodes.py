"""list_nodes.py ADDRESS COUNT ID...: prints Ray's nodes once the expected ones have joined, or after 30 s."""

import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import ray


def describe(node: "dict[str, object]") -> "dict[str, object]":
    """A node can join although the head cannot dial it back. Ray would only find that out later."""
    host, port = str(node["NodeManagerAddress"]), int(str(node["NodeManagerPort"]))
    try:
        socket.create_connection((host, port), timeout=5).close()
        answers = True
    except OSError:
        answers = False
    listed = {"id": node["NodeID"], "alive": node["Alive"], "resources": node["Resources"]}
    return {**listed, "address": f"{host}:{port}", "answers": answers}


def main(address: str, count: str, *expected: str) -> None:
    ray.init(address=address, log_to_driver=False, logging_level="error")
    deadline = time.monotonic() + 30
    while True:
        nodes = ray.nodes()
        complete = len(nodes) >= int(count) and set(expected) <= {node["NodeID"] for node in nodes}
        if complete or time.monotonic() > deadline:
            break
        time.sleep(0.3)
    with ThreadPoolExecutor(64) as pool:
        for node in pool.map(describe, [node for node in nodes if node["Alive"] or node["NodeID"] in expected]):
            print("listed", json.dumps(node))


main(*sys.argv[1:])
