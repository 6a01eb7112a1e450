"""Train the predictor that selects adaptive measurements, on a directory of photographs.

Training is on-policy: its examples are the states that its own selections lead to. Needs the
extra `train`.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from images import load_photos, sample_crop, synthesize_image
from muon import Muon

from cs_image.adaptive import network
from cs_image.adaptive.features import FEATURE_COUNT, PlaneObservations
from cs_image.operators.adaptive import FREQUENCY_COUNT, Probes
from cs_image.operators.density import select_smallest
from cs_image.transforms.lapped import LappedTransform

HIDDEN_SIZE = 160
MESSAGE_SIZE = 32  # The features that a block passes to its neighbors.

IMAGE_SIZE_IN_BLOCKS = 16
CROP_SIZE_IN_BLOCKS = 8
SYNTHETIC_PROBABILITY = 0.2
PROBE_PROBABILITY = 0.85
MAX_MEASURED_FRACTION = 0.4  # An episode ends before it measures this fraction of the candidates.

BATCH_SIZE = 16
LEARNING_RATE = 0.01
MIN_REPLAY_SIZE = 100
MAX_REPLAY_SIZE = 3000  # A larger buffer has more variety, but its states are from older weights.
LOG_INTERVAL = 1000

# Magnitudes below this fraction of the selection threshold get nearly the same target, since
# their order does not affect the selection.
TARGET_FLOOR_FRACTION = 0.25
# The loss is minimized by the power mean of the magnitudes with this exponent.
LOSS_EXPONENT = 1.3
# Above this scaled log error, the loss grows linearly instead of exponentially.
MAX_EXPONENTIAL_ERROR = 4


def initialize_weights():
    """Return random weights by the names in predictor.npz. A matrix is (inputs, outputs)."""
    shapes = {"in": (FEATURE_COUNT, HIDDEN_SIZE), "out": (HIDDEN_SIZE, FREQUENCY_COUNT**2)}
    for stage_index in range(network.STAGE_COUNT):
        shapes[f"tell{stage_index}"] = (HIDDEN_SIZE, MESSAGE_SIZE)  # Encodes a message.
        shapes[f"hear{stage_index}"] = (9 * MESSAGE_SIZE, HIDDEN_SIZE)  # Combines 3×3 messages.
        shapes[f"mix{stage_index}"] = (HIDDEN_SIZE, HIDDEN_SIZE)
    weights = {name: torch.randn(shape) * 0.5 / shape[0] ** 0.5 for name, shape in shapes.items()}
    weights |= {f"{name}.bias": torch.zeros(shape[1]) for name, shape in shapes.items()}
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def gather_neighbors(features):
    """Concatenate the features of each block's 3×3 neighborhood, with zero padding."""
    height, width = features.shape[-3:-1]
    padded = torch.nn.functional.pad(features, (0, 0, 1, 1, 1, 1))
    shifted = [
        padded[..., row : row + height, column : column + width, :]
        for row, column in np.ndindex(3, 3)
    ]
    return torch.cat(shifted, dim=-1)


def predict_log_magnitudes(features, weights):
    return network.run_network(features.float(), weights, gather_neighbors)


def sample_image(photos, size, rng):
    """Return a crop or a synthetic image, with random orientation, noise and sign."""
    image = sample_crop(photos, size, rng)
    if rng.random() < SYNTHETIC_PROBABILITY:
        image = synthesize_image(image, rng)
    if rng.random() < 0.5:
        image = image.T
    image = np.rot90(image, rng.integers(4))
    noise = rng.choice([0, 0, 0, 0.004, 0.02]) * rng.standard_normal(image.shape)
    sign = rng.choice([-1, 1])
    return ((image + noise) * sign).astype(np.float32)


def compute_targets(coefficients, observations, measured_count):
    """Return the log magnitude of each coefficient, or NaN where it cannot be selected."""
    magnitudes = np.abs(coefficients) / observations.scale
    selectable_fraction = min(3 * measured_count / coefficients.size, 0.6)
    selection_threshold = np.quantile(magnitudes[::2, ::2], 1 - selectable_fraction)
    floor = TARGET_FLOOR_FRACTION * selection_threshold + 0.003
    targets = np.log(np.hypot(magnitudes, floor))
    targets[~observations.is_unmeasured] = np.nan
    return targets.reshape(IMAGE_SIZE_IN_BLOCKS, IMAGE_SIZE_IN_BLOCKS, -1)


def generate_episode(photos, weights, rng):
    """Measure one image adaptively, and yield each round's features and targets, concatenated."""
    block_size = rng.choice([16, 16, 32])
    image = sample_image(photos, IMAGE_SIZE_IN_BLOCKS * block_size, rng)
    basis = LappedTransform(image.shape, block_size)
    blocks = basis.view_as_blocks(basis.forward(image))
    coefficients = blocks[..., :FREQUENCY_COUNT, :FREQUENCY_COUNT].copy()
    observations = PlaneObservations(basis)
    if rng.random() < PROBE_PROBABILITY:
        probes = Probes(basis, rng.integers(2**32))
        observations.record_probes(probes, probes.forward(image))

    # The first round measures the three lowest frequencies of each block.
    frequency_sums = np.indices(coefficients.shape)[2:].sum(axis=0)
    selected = np.flatnonzero(frequency_sums < 2)
    while True:
        measured_count = np.count_nonzero(~observations.is_unmeasured) + selected.size
        if measured_count >= MAX_MEASURED_FRACTION * coefficients.size:
            return
        observations.record_coefficients(selected, coefficients.take(selected))
        observations.update_statistics()
        features = torch.from_numpy(observations.compute_features(slice(None)))
        with torch.no_grad():
            predictions = predict_log_magnitudes(features, weights).numpy()
        predictions = predictions.reshape(coefficients.shape)
        scores = np.where(observations.is_unmeasured, predictions, -np.inf).ravel()
        next_count = round(measured_count * rng.uniform(0.2, 0.6))
        selected = np.flatnonzero(select_smallest(-scores, next_count))
        targets = compute_targets(coefficients, observations, measured_count)
        yield torch.cat([features, torch.from_numpy(targets)], dim=2).half()


def update_replay_buffer(replay_buffer, step, photos, weights, rng):
    """Add episodes at every third step, by three states per step, and drop the oldest states."""
    min_size = MIN_REPLAY_SIZE
    if step % 3 == 0:
        min_size = min(MAX_REPLAY_SIZE, MIN_REPLAY_SIZE + 3 * step) + 1
    while len(replay_buffer) < min_size:
        replay_buffer.extend(generate_episode(photos, weights, rng))
    del replay_buffer[:-MAX_REPLAY_SIZE]


def sample_batch(replay_buffer, rng):
    """Return the features and the targets of random crops of random states."""
    size = CROP_SIZE_IN_BLOCKS
    indices = rng.integers(len(replay_buffer), size=BATCH_SIZE)
    tops, lefts = rng.integers(0, IMAGE_SIZE_IN_BLOCKS - size + 1, (2, BATCH_SIZE))
    crops = [
        replay_buffer[index][top : top + size, left : left + size]
        for index, top, left in zip(indices, tops, lefts, strict=True)
    ]
    batch = torch.stack(crops)
    return batch[..., :FEATURE_COUNT], batch[..., FEATURE_COUNT:].float()


def compute_loss(predictions, targets):
    """Return the mean LINEX loss, exp(e) − e − 1, in which NaN targets count as zero loss."""
    errors = LOSS_EXPONENT * (targets.nan_to_num() - predictions)
    clamped = errors.clamp(max=MAX_EXPONENTIAL_ERROR)
    losses = clamped.exp() * (1 + errors - clamped) - errors - 1
    return (losses * targets.isfinite()).mean()


def train_network(photos, step_count, seed):
    """Return the trained weights by name, in float16."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    weights = initialize_weights()
    matrices = [weight for weight in weights.values() if weight.ndim == 2]
    biases = [weight for weight in weights.values() if weight.ndim == 1]
    optimizers = [Muon(matrices, lr=LEARNING_RATE), torch.optim.Adam(biases, lr=LEARNING_RATE)]
    schedulers = [
        torch.optim.lr_scheduler.LinearLR(
            optimizer, start_factor=1, end_factor=0.01, total_iters=step_count
        )
        for optimizer in optimizers
    ]

    replay_buffer = []
    losses = []
    for step in range(step_count):
        update_replay_buffer(replay_buffer, step, photos, weights, rng)
        features, targets = sample_batch(replay_buffer, rng)
        loss = compute_loss(predict_log_magnitudes(features, weights), targets)
        loss.backward()
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
        losses.append(loss.item())
        if (step + 1) % LOG_INTERVAL == 0:
            print(f"step {step + 1}: loss {np.mean(losses[-LOG_INTERVAL:]):.4f}", flush=True)
    return {name: weight.detach().numpy().astype(np.float16) for name, weight in weights.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo_directory", type=Path)
    parser.add_argument("--steps", type=int, default=16_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default=Path(network.__file__).with_name("predictor.npz"))
    arguments = parser.parse_args()
    photos = load_photos(arguments.photo_directory)
    np.savez(arguments.out, **train_network(photos, arguments.steps, arguments.seed))


if __name__ == "__main__":
    main()
