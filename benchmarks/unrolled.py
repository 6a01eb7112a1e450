"""Mean PSNR of unrolled networks with the real operators, alone and averaged with `lowrank`.

    python benchmarks/unrolled.py DIRECTORY --ratios 0.1 0.25 --weights large.npz medium.npz

Measurements are noiseless. Results are clipped to the full range, which is the peak, unrounded.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import cs_image
from cs_image.torch.network import TORCH_BACKEND
from cs_image.unrolled.conditioning import (
    OPERATOR_FAMILIES,
    compute_row_weights,
    encode_condition,
)
from cs_image.unrolled.config import PLANE_COUNT
from cs_image.unrolled.network import run_network
from cs_image.unrolled.weights import TrainedNetwork, read_network

OPERATORS = ("multilevel", "adaptive", "hadamard", "fourier")
IMAGE_SUFFIXES = (".png", ".tif", ".tiff")
YCC = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])


def read_reference(path: Path, *, grayscale: bool) -> np.ndarray:
    """Read an image as uint8: (H, W) if it has no chroma or `grayscale` is set, else (H, W, 3)."""
    with Image.open(path) as image:
        rgb = np.asarray(image.convert("RGB"))
        has_chroma = (rgb != rgb[..., :1]).any()
        return rgb if has_chroma and not grayscale else np.asarray(image.convert("L"))


def get_row_weights(operator: cs_image.PictureOperator) -> np.ndarray:
    """Return the weight of each measurement, from the density of its subband."""
    counts = np.array([subband.stop - subband.start for subband in operator.bands])
    sizes = np.array([max(subband.size, 1) for subband in operator.bands])
    return compute_row_weights(np, np.repeat(counts / sizes, counts)).astype(np.float32)


@torch.no_grad()
def recover_image(
    network: TrainedNetwork, measurements: cs_image.Measurements, family: str
) -> np.ndarray:
    """Run the `network` on noiseless `measurements` of one plane or of three YCC planes."""
    operators = measurements.operators
    counts = [operator.count for operator in operators]
    values = np.split(measurements.values.astype(np.float32), np.cumsum(counts)[:-1])
    row_weights = [get_row_weights(operator) for operator in operators]
    height, width = operators[0].shape
    is_color = len(operators) == PLANE_COUNT

    def enforce_data(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        estimate, correction = np.zeros((2, *x.shape), np.float32)
        for index, operator in enumerate(operators):
            plane = x[0, index].contiguous().numpy()
            residual = values[index] - operator.forward(plane)
            estimate[0, index] = plane + operator.adjoint(residual)
            correction[0, index] = operator.adjoint(row_weights[index] * residual)
        return torch.from_numpy(estimate), torch.from_numpy(correction)

    condition = encode_condition(
        torch,
        family=torch.tensor([OPERATOR_FAMILIES.index(family)]),
        ratios=torch.tensor(counts).expand(1, PLANE_COUNT) / (height * width),
        is_color=torch.tensor([is_color]),
        is_noisy=torch.tensor([False]),
    )
    weights = {name: torch.from_numpy(array) for name, array in network.weights.items()}
    x0, _ = enforce_data(torch.zeros(1, PLANE_COUNT, height, width))
    sigma = torch.zeros(1)
    x = run_network(TORCH_BACKEND, network.config, weights, x0, enforce_data, condition, sigma)
    planes = x[0].numpy()
    return np.tensordot(planes, YCC, (0, 0)) if is_color else planes[0]


def compute_psnr(image: np.ndarray, reference: np.ndarray) -> float:
    """Return the PSNR in dB of `image`, clipped to 0..1, against the uint8 `reference`."""
    errors = np.clip(image, 0, 1).astype(np.float64) - reference / 255
    return float(-10 * np.log10(np.mean(errors**2)))


def score_image(
    reference: np.ndarray, ratio: float, operator: str, networks: dict[str, TrainedNetwork]
) -> dict[str, float]:
    """Return the PSNR of `lowrank`, of each network, and of each network's mean with `lowrank`."""
    measurements = cs_image.measure(reference, ratio, operator=operator)
    baseline = np.clip(cs_image.recover(measurements, solver="lowrank").image, 0, 1)
    images = {"lowrank": baseline}
    for name, network in networks.items():
        images[name] = np.clip(recover_image(network, measurements, operator), 0, 1)
        images[f"{name}+lowrank"] = (images[name] + baseline) / 2
    return {name: compute_psnr(image, reference) for name, image in images.items()}


def format_scores(scores: dict[str, float]) -> str:
    """Return the scores on one line."""
    return ", ".join(f"{name} {psnr:.3f}" for name, psnr in scores.items())


def parse_arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path, help="images whose sides are multiples of 4")
    parser.add_argument("--ratios", type=float, nargs="+", default=[0.01, 0.04, 0.1, 0.25, 0.5])
    parser.add_argument("--weights", type=Path, nargs="+", required=True, help="weight files")
    parser.add_argument("--operator", choices=OPERATORS, default=OPERATORS[0])
    parser.add_argument("--grayscale", action="store_true", help="convert color images")
    parser.add_argument("--stride", type=int, default=1, help="use every STRIDE-th image")
    parser.add_argument("--verbose", action="store_true", help="print each image's scores")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    networks = {str(path): read_network(path) for path in arguments.weights}
    paths = sorted(path for path in arguments.directory.iterdir() if path.suffix in IMAGE_SUFFIXES)
    for ratio in arguments.ratios:
        scores = defaultdict(list)
        for path in paths[:: arguments.stride]:
            reference = read_reference(path, grayscale=arguments.grayscale)
            image_scores = score_image(reference, ratio, arguments.operator, networks)
            if arguments.verbose:
                print(f"  {path.stem}: {format_scores(image_scores)}", flush=True)
            for name, psnr in image_scores.items():
                scores[name].append(psnr)
        means = {name: float(np.mean(values)) for name, values in scores.items()}
        print(f"ratio {ratio}: {format_scores(means)}", flush=True)


if __name__ == "__main__":
    main()
