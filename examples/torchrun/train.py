"""Fits a line with DistributedDataParallel."""

import os

import torch
import torch.distributed as dist

on_gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
dist.init_process_group("nccl" if on_gpu else "gloo")
torch.manual_seed(dist.get_rank())
line = torch.nn.Linear(1, 1).to(device)
model = torch.nn.parallel.DistributedDataParallel(line)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(50):
    x = torch.randn(16, 1, device=device)
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(model(x), 3 * x + 1).backward()
    optimiser.step()

# Each rank has seen other points, so their slopes agree only if they have trained as one.
slopes = [torch.empty_like(line.weight) for _ in range(dist.get_world_size())]
dist.all_gather(slopes, line.weight.detach())
assert all(torch.equal(each, slopes[0]) for each in slopes), slopes
print(f"rank {dist.get_rank()} of {len(slopes)}: slope {line.weight.item():.2f}\n", end="")
dist.destroy_process_group()
