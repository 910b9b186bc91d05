"""Teaches a tiny GPT-2 to count, with Hugging Face's Trainer.

muster run -H gpu1,gpu2 -- python -m lm.train optim.lr=1e-2
"""

import sys

import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

WORDS, LENGTH = 32, 16


def main() -> None:
    settings = {"optim.lr": "1e-3", "train.steps": "30", **dict(word.split("=", 1) for word in sys.argv[1:])}
    arguments = TrainingArguments(
        output_dir="out",
        learning_rate=float(settings["optim.lr"]),
        max_steps=int(settings["train.steps"]),
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        disable_tqdm=True,
    )
    sizes = {"vocab_size": WORDS, "n_positions": LENGTH, "n_embd": 32, "n_layer": 1, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    rows = [(torch.arange(LENGTH) + start) % WORDS for start in range(512)]
    trainer = Trainer(model, arguments, train_dataset=[{"input_ids": row, "labels": row} for row in rows])
    loss = trainer.train().training_loss
    trainer.save_model()

    # Each rank has seen other rows, so their weights agree only if they have trained as one.
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    sums = trainer.accelerator.gather(weights.sum().reshape(1))
    assert torch.allclose(sums, sums[0]), sums
    print(f"rank {arguments.process_index} of {len(sums)} at lr {arguments.learning_rate}: loss {loss:.3f}")


if __name__ == "__main__":
    main()
    # Only once the model is gone. If that is the last to hold the group, PyTorch can hang as it frees it.
    if dist.is_initialized():
        dist.destroy_process_group()
