"""Trains with DistributedDataParallel, and resumes from checkpoints/ as if every host shared that folder.

Rank 0 saves alone, or with --sharded each rank saves a part. With --single it trains in one process and saves nothing.
"""

import argparse
import json
import shutil
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector, vector_to_parameters

CHECKPOINTS = Path("checkpoints")
# Divisible by every world size up to 6, so that the mean of the ranks' gradients is the batch's gradient.
BATCH = 120


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(BATCH, 4, generator=torch.Generator().manual_seed(step))
    return inputs, (inputs[:, :1] * inputs[:, 1:2]).tanh() + inputs[:, 2:3]


def resume(network: nn.Module) -> int:
    """Every rank reads every shard of the latest checkpoint. The result is the step to go on from."""
    saved = sorted(CHECKPOINTS.glob("step-*"))
    if not saved:
        return 0
    shards = [torch.load(file) for file in sorted(saved[-1].glob("shard-*.pt"))]
    vector_to_parameters(torch.cat(shards), network.parameters())
    step = int(saved[-1].name.removeprefix("step-"))
    print(f"resuming at step {step}")
    return step


def save(network: nn.Module, step: int, rank: int, writers: int) -> None:
    if rank < writers:
        folder = CHECKPOINTS / f"step-{step:06}"
        folder.mkdir(parents=True, exist_ok=True)
        shard = parameters_to_vector(network.parameters()).detach().tensor_split(writers)[rank]
        torch.save(shard.clone(), folder / f"shard-{rank:03}.pt")
    dist.barrier()
    if rank == 0:
        for old in sorted(CHECKPOINTS.glob("step-*"))[:-2]:
            shutil.rmtree(old)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--save-every", type=int, default=20)
    parser.add_argument("--sharded", action="store_true")
    parser.add_argument("--single", action="store_true")
    parser.add_argument("--pause", type=float, default=0, help="seconds to add to each step, as a larger model would")
    options = parser.parse_args()

    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    model: nn.Module = network
    rank, world_size, first_step = 0, 1, 0
    if not options.single:
        dist.init_process_group("gloo")
        rank, world_size, first_step = dist.get_rank(), dist.get_world_size(), resume(network)
        model = DistributedDataParallel(network)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(first_step, options.steps):
        inputs, targets = (tensor[rank::world_size] for tensor in batch(step))
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"rank {rank} of {world_size}, step {step}: loss {loss.item():.4f}")
        if (step + 1) % options.save_every == 0 and not options.single:
            save(network, step + 1, rank, world_size if options.sharded else 1)
        time.sleep(options.pause)

    print("weights", json.dumps(parameters_to_vector(network.parameters()).tolist()))
    if not options.single:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
