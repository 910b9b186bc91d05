"""The driver's own module, which Ray's workers import."""

import random
import socket


def throw(seed: int, darts: int) -> tuple[str, float]:
    """Where it ran, and an estimate of pi."""
    chance = random.Random(seed)
    hits = sum(chance.random() ** 2 + chance.random() ** 2 < 1 for _ in range(darts))
    return socket.gethostname(), 4 * hits / darts
