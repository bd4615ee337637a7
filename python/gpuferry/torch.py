"""A backend for `torch.distributed`, for ranks on one machine. Any number of them may share a GPU.

import gpuferry.torch

torch.distributed.init_process_group("gpuferry")
"""

from ._torch_collectives import NAME, ProcessGroup
from ._torch_tensors import dist

__all__: list[str] = []

dist.Backend.register_backend(NAME, ProcessGroup, devices=["cpu", "cuda"])
