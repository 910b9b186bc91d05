"""Fits a line with JAX, which has one process on each host and gives it all of that host's devices.

muster run -H gpu1,gpu2 --per worker -- python train.py
"""

import os

import jax
import jax.numpy as jnp
from jax.experimental import multihost_utils

jax.distributed.initialize(
    coordinator_address=f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}",
    num_processes=int(os.environ["MUSTER_NODE_COUNT"]),
    process_id=int(os.environ["MUSTER_NODE_RANK"]),
)
x = jax.random.normal(jax.random.key(jax.process_index()), (64,))
gradient = jax.jit(jax.grad(lambda slope: jnp.mean((slope * x - 3 * x) ** 2)))
slope = jnp.zeros(())
for _ in range(50):
    slope -= 0.1 * multihost_utils.process_allgather(gradient(slope)).mean()

# Each process has seen other points, so their slopes agree only if they have trained as one.
slopes = multihost_utils.process_allgather(slope)
assert (slopes == slopes[0]).all(), slopes
print(f"rank {jax.process_index()} of {len(slopes)}: slope {slope:.2f}")
jax.distributed.shutdown()
