"""Trains a small network with DistributedDataParallel. It runs the same under torchrun, or alone with --single."""

import argparse
import json
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

# Divisible by every world size up to 6, so that the mean of the ranks' gradients is the batch's gradient.
BATCH = 120


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(BATCH, 4, generator=torch.Generator().manual_seed(step))
    return inputs, (inputs[:, :1] * inputs[:, 1:2]).tanh() + inputs[:, 2:3]


def resume(network: nn.Module, checkpoint: Path, rank: int) -> int:
    """After a restart, loads rank 0's checkpoint into every rank. The result is the step to go on from."""
    restarted = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"
    saved = [torch.load(checkpoint, map_location="cpu") if restarted and rank == 0 and checkpoint.exists() else None]
    dist.broadcast_object_list(saved)
    if saved[0] is None:
        return 0
    network.load_state_dict(saved[0]["weights"])
    print(f"resuming at step {saved[0]['step']}")
    return int(saved[0]["step"])


def save(network: nn.Module, checkpoint: Path, step: int) -> None:
    """By a rename, so that a rank that is killed leaves a whole checkpoint."""
    draft = checkpoint.with_suffix(".tmp")
    torch.save({"weights": network.state_dict(), "step": step}, draft)
    draft.replace(checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--single", action="store_true", help="train on whole batches in one process")
    parser.add_argument("--pause", type=float, default=0, help="seconds to add to each step, as a larger model would")
    options = parser.parse_args()

    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).to(device)
    model: nn.Module = network
    rank, world_size, first_step = 0, 1, 0
    checkpoint = Path(os.environ.get("MUSTER_OUTPUT_DIR", "."), "checkpoint.pt")
    if not options.single:
        dist.init_process_group("gloo")
        rank, world_size = dist.get_rank(), dist.get_world_size()
        first_step = resume(network, checkpoint, rank)
        model = DistributedDataParallel(network)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(first_step, options.steps):
        inputs, targets = (tensor[rank::world_size].to(device) for tensor in batch(step))
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"rank {rank} of {world_size}, step {step}: loss {loss.item():.4f}")
        if step % 5 == 0 and rank == 0 and not options.single:
            save(network, checkpoint, step + 1)
        time.sleep(options.pause)

    print("weights", json.dumps(nn.utils.parameters_to_vector(network.parameters()).tolist()))
    if not options.single:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
