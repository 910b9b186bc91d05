"""Fits a line with Lightning, which needs the same number of devices on every host.

muster run -H gpu1,gpu2 --devices gpu:2 -- python train.py
"""

import os

import lightning
import torch


class Line(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.line = torch.nn.Linear(1, 1)

    def training_step(self, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.line(x), 3 * x + 1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


model = Line()
trainer = lightning.Trainer(
    strategy="ddp",
    devices=int(os.environ.get("LOCAL_WORLD_SIZE", "1")),
    num_nodes=int(os.environ.get("GROUP_WORLD_SIZE", "1")),
    max_steps=50,
    logger=False,
)
trainer.fit(model, torch.utils.data.DataLoader(torch.randn(4096, 1), batch_size=16))

# Each rank has seen other points, so their slopes agree only if they have trained as one.
slopes = trainer.strategy.all_gather(model.line.weight.detach().to(trainer.strategy.root_device))
assert (slopes == slopes[0]).all(), slopes
print(f"rank {trainer.global_rank} of {len(slopes)}: slope {model.line.weight.item():.2f}")
