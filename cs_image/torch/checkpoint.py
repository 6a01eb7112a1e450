"""Checkpoints: the weights and the optimizer's state at full precision, and the run's progress."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from cs_image.errors import InputError
from cs_image.unrolled.archive import read_archive, write_archive

_FORMAT_NAME = "csimage training checkpoint"
_FORMAT_VERSION = 1


def write_checkpoint(
    path: Path, tensors: Mapping[str, Tensor], step_count: int, elapsed_seconds: float
) -> None:
    """Replace `path` atomically with the `tensors` and the progress."""
    header = {
        "format": _FORMAT_NAME,
        "format_version": _FORMAT_VERSION,
        "step_count": step_count,
        "elapsed_seconds": elapsed_seconds,
    }
    arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
    write_archive(path, header, arrays, compress=False)


@torch.no_grad()
def restore_checkpoint(path: Path, tensors: Mapping[str, Tensor]) -> tuple[int, float]:
    """Overwrite `tensors` from `path`, and return the step count and the elapsed seconds.

    Raises
    ------
    InputError
        If the file is not a checkpoint of tensors with these names and shapes.
    """
    header, arrays = read_archive(path, _FORMAT_NAME, _FORMAT_VERSION)
    shapes = {name: array.shape for name, array in arrays.items()}
    if shapes != {name: tuple(tensor.shape) for name, tensor in tensors.items()}:
        raise InputError(f"{path} is a checkpoint of another architecture; choose another path")
    for name, tensor in tensors.items():
        tensor.copy_(torch.from_numpy(arrays[name]))
    return header["step_count"], header["elapsed_seconds"]
