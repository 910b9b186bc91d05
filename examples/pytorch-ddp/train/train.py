"""Trains a small network with DistributedDataParallel. It runs the same under torchrun, or alone with --single."""

import argparse
import json
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

# Divisible by every world size up to 6, so that the mean of the ranks' gradients is the batch's gradient.
BATCH = 120


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(BATCH, 4, generator=torch.Generator().manual_seed(step))
    return inputs, (inputs[:, :1] * inputs[:, 1:2]).tanh() + inputs[:, 2:3]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--single", action="store_true", help="train on whole batches in one process")
    options = parser.parse_args()

    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).to(device)
    model: nn.Module = network
    rank, world_size = 0, 1
    if not options.single:
        dist.init_process_group("gloo")
        rank, world_size = dist.get_rank(), dist.get_world_size()
        model = DistributedDataParallel(network)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(options.steps):
        inputs, targets = (tensor[rank::world_size].to(device) for tensor in batch(step))
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"rank {rank} of {world_size}, step {step}: loss {loss.item():.4f}")

    print("weights", json.dumps(nn.utils.parameters_to_vector(network.parameters()).tolist()))
    if not options.single:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
