"""PyTorch's DistributedDataParallel, set up so that any model works and a resumed run keeps its bits."""

import os
from functools import cache

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def replicated(module: nn.Module) -> DistributedDataParallel:
    # Looking for unused weights also stops DDP from regrouping gradients after a process's first step, which would
    # change the order of their sums.
    _spend_warning()
    return DistributedDataParallel(module, find_unused_parameters=True)


@cache
def _spend_warning() -> None:
    """DDP advises against that search, once in a process, from C++ where no filter reaches. Let it do so unheard."""
    stand_in = DistributedDataParallel(nn.PReLU(), find_unused_parameters=True)
    standard_error = os.dup(2)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        stand_in(torch.zeros(1))
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
        os.close(nowhere)
