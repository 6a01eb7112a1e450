"""Train an unrolled network on a directory of photographs. See docs/model-card.md."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from cs_image.torch.dataset import PatchDataset, build_dataset
from cs_image.torch.options import TrainingOptions
from cs_image.torch.trainer import Progress, train_network
from cs_image.unrolled.config import CONFIGS
from cs_image.unrolled.weights import write_network

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
LEARNING_RATES = {"large": 0.005, "medium": 0.008}


def read_rgb(path: Path) -> np.ndarray:
    """Read an image file as a (H, W, 3) uint8 array."""
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def read_dataset(directory: Path) -> PatchDataset:
    """Build the training set from the image files in `directory`."""
    paths = sorted(path for path in directory.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    with ThreadPoolExecutor() as pool:
        return build_dataset(list(pool.map(read_rgb, paths)))


def print_progress(progress: Progress) -> None:
    """Print one line of the training log."""
    step_count, elapsed_seconds, psnr = progress
    print(f"step {step_count}, {elapsed_seconds:.0f} s, {psnr:.3f} dB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=CONFIGS)
    parser.add_argument("directory", type=Path, help="the training photographs")
    parser.add_argument("output", type=Path, help="the weight file to write")
    parser.add_argument("--seconds", type=float, required=True, help="the training time")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--checkpoint", type=Path, help="a file to save to and resume from")
    arguments = parser.parse_args()
    options = TrainingOptions(
        arguments.seconds,
        learning_rate=LEARNING_RATES[arguments.name],
        device=arguments.device,
        use_compiler=arguments.device.startswith("cuda"),
    )
    network = train_network(
        read_dataset(arguments.directory),
        CONFIGS[arguments.name],
        options,
        checkpoint_path=arguments.checkpoint,
        report_progress=print_progress,
    )
    write_network(arguments.output, network)


if __name__ == "__main__":
    main()
