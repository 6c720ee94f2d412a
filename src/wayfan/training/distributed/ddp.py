"""PyTorch's DistributedDataParallel, set up so that any model works and a resumed run keeps its bits."""

from torch import nn
from torch.nn.parallel import DistributedDataParallel


def replicated(module: nn.Module) -> DistributedDataParallel:
    # Looking for unused weights also stops DDP from regrouping gradients after a process's first step, which would
    # change the order of their sums.
    return DistributedDataParallel(module, find_unused_parameters=True)
