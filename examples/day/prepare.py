"""Writes a text of sums, such as 12+7=19, as the data that train.py reads."""

import random
from pathlib import Path

draw = random.Random(0)
pairs = [(draw.randrange(20), draw.randrange(20)) for _ in range(5000)]
Path("data").mkdir(exist_ok=True)
Path("data/sums.txt").write_text("".join(f"{a}+{b}={a + b}\n" for a, b in pairs))
print(f"wrote {len(pairs)} sums")
