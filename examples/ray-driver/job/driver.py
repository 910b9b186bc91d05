"""Estimates pi with a task on every CPU of the cluster."""

from pathlib import Path

import darts
import ray

ray.init()
cpus = int(ray.cluster_resources()["CPU"])
group = ray.util.placement_group([{"CPU": 1}] * cpus)
task = ray.remote(darts.throw)
seats = [ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group, seat) for seat in range(cpus)]
answers = ray.get([task.options(scheduling_strategy=seat).remote(seed, 100_000) for seed, seat in enumerate(seats)])

hosts = sorted(host for host, _ in answers)
assert set(hosts) == {node["NodeManagerHostname"] for node in ray.nodes() if node["Resources"].get("CPU")}, hosts
pi = sum(estimate for _, estimate in answers) / cpus
Path("pi.txt").write_text(f"{pi}\n")
print(f"pi is about {pi:.1f}, from tasks on {', '.join(hosts)}")
