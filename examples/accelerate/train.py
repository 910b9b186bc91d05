"""Fits a line with Accelerate."""

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=not torch.cuda.is_available())
torch.manual_seed(accelerator.process_index)
line = torch.nn.Linear(1, 1)
model, optimiser = accelerator.prepare(line, torch.optim.SGD(line.parameters(), lr=0.1))
for _ in range(50):
    x = torch.randn(16, 1, device=accelerator.device)
    optimiser.zero_grad()
    accelerator.backward(torch.nn.functional.mse_loss(model(x), 3 * x + 1))
    optimiser.step()

# Each rank has seen other points, so their slopes agree only if they have trained as one.
slopes = accelerator.gather(line.weight.detach())
assert (slopes == slopes[0]).all(), slopes
print(f"rank {accelerator.process_index} of {len(slopes)}: slope {line.weight.item():.2f}\n", end="")
accelerator.end_training()
