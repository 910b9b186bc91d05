"""Learns to predict the next character of data/sums.txt, with plain PyTorch in one process. It logs to TensorBoard."""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

CONTEXT, WIDTH, BATCH = 8, 16, 64

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1e-2)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--steps", type=int, default=300)
options = parser.parse_args()

text = Path("data/sums.txt").read_text()
letters = sorted(set(text))
device = "cuda" if torch.cuda.is_available() else "cpu"
windows = torch.tensor([letters.index(letter) for letter in text], device=device).unfold(0, CONTEXT + 1, 1)

torch.manual_seed(options.seed)
model = nn.Sequential(
    nn.Embedding(len(letters), WIDTH),
    nn.Flatten(),
    nn.Linear(CONTEXT * WIDTH, 128),
    nn.ReLU(),
    nn.Linear(128, len(letters)),
).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=options.lr)
with SummaryWriter("logs") as writer:
    for step in range(1, options.steps + 1):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        loss = nn.functional.cross_entropy(model(batch[:, :-1]), batch[:, -1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        writer.add_scalar("loss", loss.item(), step)

Path("out").mkdir(exist_ok=True)
torch.save(model.state_dict(), "out/model.pt")
print(f"step {options.steps}: loss {loss.item():.4f}")
