"""The architecture's hyperparameters, and the array shapes that follow from them."""

import math
from dataclasses import asdict, dataclass
from typing import NamedTuple

from cs_image.errors import InputError
from cs_image.unrolled.conditioning import CONDITION_SIZE

PLANE_COUNT = 3
EMBEDDING_SIZE = 64
SIZE_MULTIPLE = 4
"""An image's height and width must be multiples of this."""

_CELL_AREA = 4  # Each level moves 2×2 cells into the channels.
_OUTPUT_CHANNELS = _CELL_AREA * PLANE_COUNT
_INPUT_CHANNELS = 2 * _OUTPUT_CHANNELS  # The high-pass image and the correction.


class Block(NamedTuple):
    """A residual block: a 3×3 convolution, a ReLU and another 3×3 convolution."""

    name: str
    channels: int


@dataclass(frozen=True)
class NetworkConfig:
    """The size of a network. Each stage is a two-level U-Net with its own weights.

    Attributes
    ----------
    stage_count : int
        Number of stages, each followed by a data-consistency step.
    fine_channels, coarse_channels : int
        Feature channels at half and at a quarter of the image's resolution.
    encoder_block_count, coarse_block_count, decoder_block_count : int
        Residual blocks before, in and after the coarse level.
    """

    stage_count: int
    fine_channels: int
    coarse_channels: int
    encoder_block_count: int
    coarse_block_count: int
    decoder_block_count: int

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            min_value = 0 if name.endswith("block_count") else 1
            if type(value) is not int or value < min_value:
                raise InputError(f"{name} must be an integer >= {min_value}, got {value!r}")

    def list_blocks(self) -> list[Block]:
        """Return the residual blocks of one stage, in the order of execution."""
        return (
            [Block(f"encoder{i}", self.fine_channels) for i in range(self.encoder_block_count)]
            + [Block(f"coarse{i}", self.coarse_channels) for i in range(self.coarse_block_count)]
            + [Block(f"decoder{i}", self.fine_channels) for i in range(self.decoder_block_count)]
        )

    def get_layer_shapes(self) -> dict[str, tuple[int, int, int, int]]:
        """Return (outputs, kernel, kernel, inputs) for each convolution of one stage."""
        fine, coarse = self.fine_channels, self.coarse_channels
        shapes = {
            "input": (fine, 1, 1, _INPUT_CHANNELS),
            "down": (coarse, 1, 1, _CELL_AREA * fine),
            "up": (_CELL_AREA * fine, 1, 1, coarse),
            "output": (_OUTPUT_CHANNELS, 1, 1, fine),
        }
        for name, channels in self.list_blocks():
            shapes[f"{name}_a"] = shapes[f"{name}_b"] = (channels, 3, 3, channels)
        return shapes

    def get_modulation_sizes(self) -> dict[str, int]:
        """Return the lengths of the per-channel vectors that the condition sets in one stage."""
        return {
            "noise": self.fine_channels,
            "input": _INPUT_CHANNELS,
            "output": _OUTPUT_CHANNELS,
            "fine_state": self.fine_channels,
            "coarse_state": self.coarse_channels,
        } | dict(self.list_blocks())

    def get_weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of every weight array. Convolutions are stacked over the stages."""
        shapes: dict[str, tuple[int, ...]] = {
            name: (self.stage_count, *shape) for name, shape in self.get_layer_shapes().items()
        }
        modulation_size = sum(self.get_modulation_sizes().values())
        shapes["embedding"] = (CONDITION_SIZE, EMBEDDING_SIZE)
        shapes["modulation"] = (self.stage_count, EMBEDDING_SIZE, modulation_size)
        return shapes

    def count_parameters(self) -> int:
        """Return the number of trainable values."""
        return sum(math.prod(shape) for shape in self.get_weight_shapes().values())

    def count_macs_per_pixel(self) -> int:
        """Return the multiply-adds per pixel of all stages, with direct convolution."""
        count = 0
        for name, shape in self.get_layer_shapes().items():
            is_coarse = name.startswith(("coarse", "down", "up"))
            count += math.prod(shape) // (_CELL_AREA**2 if is_coarse else _CELL_AREA)
        return self.stage_count * count


CONFIGS = {
    "large": NetworkConfig(10, 64, 128, 1, 2, 1),
    "medium": NetworkConfig(7, 48, 96, 0, 1, 1),
}
"""The standard architectures, by name."""
