"""What Save and Resume and Workers both need in order to describe a run to another process."""

import torch
from torch import Tensor

PACKAGE = __package__.rpartition(".engine")[0]  # ComfyUI names a pack after its path


def bytes_of(tensor: Tensor) -> Tensor:
    """Its values as one row of bytes, on its own device."""
    flat = tensor.detach().as_subclass(Tensor).contiguous().view(-1)
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)  # one element has any stride
