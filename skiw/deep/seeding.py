"""Seeded torch randomness that leaves the process as it was found."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import RLock
from typing import Any

import numpy as np
import torch

# Dropout and weight initialisation can only draw from torch's process-wide generators. They are
# borrowed and put back, and fits in several threads take turns, or each would disturb the others.
_GENERATORS = RLock()


def reseed(device: torch.device, *key: int) -> None:
    """Set torch's generators to a state that depends on the key alone."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[None]:
    """Run a block reproducibly, and restore torch's random state afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    with _GENERATORS, torch.random.fork_rng(gpus, device_type="cuda"), repeatable(device):
        reseed(device, *key)
        yield


def repeatable(device: torch.device) -> AbstractContextManager[Any]:
    """Keep cuDNN to algorithms that give one result, at the precision that a CPU has."""
    if device.type != "cuda":
        return nullcontext()
    cudnn = torch.backends.cudnn
    return cudnn.flags(enabled=cudnn.enabled, deterministic=True, allow_tf32=False)
