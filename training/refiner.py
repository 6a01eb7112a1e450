"""Train the refiner on a directory of photographs. Needs the extra `train`.

The first phase trains it to reconstruct without a guide, and the second with lowrank's
reconstruction as the guide. Run the same command again to resume from the last checkpoint.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from examples import generate_example, load_guided_example
from images import load_photos
from muon import Muon

from cs_image.refiner import network
from cs_image.refiner.network import COARSE_CHANNELS, FINE_CHANNELS

BATCH_SIZE = 4
GUIDED_EXAMPLE_COUNT = 9000  # More reduce overfitting, but each costs a solve and disk space.
UNGUIDED_STEP_FRACTION = 0.55
MUON_LEARNING_RATE = 0.006
ADAM_LEARNING_RATE = MUON_LEARNING_RATE / 4
WEIGHT_DECAY = 0.05
WARMUP_STEPS = 50
MAX_GRADIENT_NORM = 10
CHECKPOINT_INTERVAL = 250
# Added to the MSE in the loss, since errors far below one 8-bit level are not worth reducing.
MSE_FLOOR = (0.3 / 255) ** 2


def initialize_weights():
    """Return random weights by name. A convolution has shape (outputs, taps × inputs)."""
    shapes = {
        "in": (FINE_CHANNELS, 9 * 16),  # Four inputs in each pixel of a 2×2 cell.
        "down": (COARSE_CHANNELS, 4 * FINE_CHANNELS),
        "up": (4 * FINE_CHANNELS, COARSE_CHANNELS),
    }
    block_channels = {
        "before": FINE_CHANNELS,
        "first": COARSE_CHANNELS,
        "second": COARSE_CHANNELS,
        "after": FINE_CHANNELS,
    }
    for block, channel_count in block_channels.items():
        shapes[f"{block}.1"] = (channel_count, 9 * channel_count)
        shapes[f"{block}.2"] = (channel_count, 9 * channel_count)
    shapes["out"] = (4, FINE_CHANNELS)

    weights = {}
    embedding_shape = (network.CONDITIONING_SIZE, 2 * FINE_CHANNELS + COARSE_CHANNELS)
    for stage_index in range(network.STAGE_COUNT):
        for name, shape in shapes.items():
            # The last layer of each residual branch starts small.
            gain = 0.1 if name.endswith((".2", "up", "out")) else 1
            fan_in = shape[1]
            weights[f"{stage_index}.{name}"] = torch.randn(shape) * gain / fan_in**0.5
        weights[f"{stage_index}.traits"] = torch.zeros(embedding_shape)
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def apply_convolution(features, weights):
    """Apply a 1×1 or 3×3 convolution to (N, h, w, channels) features."""
    is_pointwise = weights.shape[1] == features.shape[-1]
    if is_pointwise:
        return features @ weights.T
    filters = weights.view(len(weights), 3, 3, -1).permute(0, 3, 1, 2)
    output = torch.nn.functional.conv2d(features.permute(0, 3, 1, 2), filters, padding=1)
    return output.permute(0, 2, 3, 1)


def stack_as_tensor(arrays):
    return torch.from_numpy(np.array(list(arrays), np.float32))


class BackProjectResidual(torch.autograd.Function):
    """Aᵀ (y − A x) for each image: the minimum-norm correction, as A has orthonormal rows."""

    @staticmethod
    def forward(context, x, problems):
        context.operators = [op for op, _ in problems]
        pairs = zip(problems, x.detach().numpy(), strict=True)
        return stack_as_tensor(op.adjoint(y - op.forward(image)) for (op, y), image in pairs)

    @staticmethod
    def backward(context, gradients):
        pairs = zip(context.operators, gradients.numpy(), strict=True)
        projected = stack_as_tensor(op.adjoint(op.forward(gradient)) for op, gradient in pairs)
        return -projected, None


def compute_batch_mse(batch, weights, dihedral_index, dtype):
    """Return the mean squared error of each refined image, seen in one orientation."""
    is_guided = batch[0].guide is not None
    references = stack_as_tensor(example.reference for example in batch)
    measurements = [example.measurements for example in batch]
    problems = [item.parts[0] for item in measurements]
    measurement_counts = stack_as_tensor(y.size for _, y in problems)
    noise_stds = [item.spec.noise for item in measurements]
    noise_tensor = stack_as_tensor(noise_stds).to(dtype)
    conditioning = stack_as_tensor(
        network.encode_conditioning(item.spec.operator, item.ratio, is_guided=is_guided)
        for item in measurements
    ).to(dtype)
    cast_weights = {name: weight.to(dtype) for name, weight in weights.items()}
    model = network.Network(torch, cast_weights, apply_convolution)

    if is_guided:
        guide = stack_as_tensor(example.guide for example in batch)
        x0 = stack_as_tensor(
            network.initialize_estimate(example.measurements.spec.operator, example.guide)
            for example in batch
        )
    else:
        guide = None
        x0 = torch.zeros_like(references)

    def apply_stage(stage_index, x, correction, state):
        guide_difference = guide - x if is_guided else 0 * x
        images = [
            network.apply_dihedral(image, dihedral_index, torch)
            for image in (x, correction, guide_difference)
        ]
        inputs = model.stack_inputs(*images).to(dtype)
        update, state = model.apply_stage(stage_index, inputs, state, conditioning, noise_tensor)
        return network.apply_dihedral(update.float(), dihedral_index, torch, inverse=True), state

    def compute_correction(x):
        correction = BackProjectResidual.apply(x, problems)
        residual_powers = correction.detach().square().sum((1, 2)) / measurement_counts
        step_sizes = stack_as_tensor(
            map(network.compute_step_size, residual_powers.tolist(), noise_stds, strict=True)
        )
        return correction, step_sizes[:, None, None]

    refined = network.run_stages(x0, guide, apply_stage, compute_correction)
    return (refined - references).square().mean((1, 2))


def create_optimizers(weights, dtype):
    """Return Muon for the hidden layers, and Adam for the embeddings and the output layers."""
    muon_weights = []
    adam_weights = []
    for name, weight in weights.items():
        if name.endswith(("traits", "out")):
            adam_weights.append(weight)
        else:
            muon_weights.append(weight)
    return [
        Muon(muon_weights, lr=MUON_LEARNING_RATE, weight_decay=WEIGHT_DECAY, dtype=dtype),
        torch.optim.Adam(adam_weights, lr=ADAM_LEARNING_RATE),
    ]


def save_checkpoint(path, next_step, weights, optimizers):
    temporary_path = path.with_suffix(".tmp")
    optimizer_states = [optimizer.state_dict() for optimizer in optimizers]
    torch.save((next_step, weights, optimizer_states), temporary_path)
    temporary_path.replace(path)


def load_checkpoint(path, weights, optimizers):
    """Restore `weights` and `optimizers` in place, and return the next step."""
    next_step, saved_weights, optimizer_states = torch.load(path)
    for name, weight in weights.items():
        weight.data.copy_(saved_weights[name])
    for optimizer, state in zip(optimizers, optimizer_states, strict=True):
        optimizer.load_state_dict(state)
    return next_step


def train_network(photos, step_count, seed, work_directory, dtype):
    """Return the trained weights by name, in float16."""
    torch.manual_seed(seed)
    weights = initialize_weights()
    optimizers = create_optimizers(weights, dtype)
    peak_learning_rates = (MUON_LEARNING_RATE, ADAM_LEARNING_RATE)
    checkpoint_path = work_directory / f"{seed}.pt"
    first_step = 0
    if checkpoint_path.exists():
        first_step = load_checkpoint(checkpoint_path, weights, optimizers)

    losses = []
    for step in range(first_step, step_count):
        indices = range(step * BATCH_SIZE, (step + 1) * BATCH_SIZE)
        if step < UNGUIDED_STEP_FRACTION * step_count:
            batch = [generate_example(photos, seed, index, is_guided=False) for index in indices]
        else:
            batch = [
                load_guided_example(photos, seed, index % GUIDED_EXAMPLE_COUNT, work_directory)
                for index in indices
            ]
        dihedral_index = np.random.default_rng([seed, step]).integers(8)
        mse = compute_batch_mse(batch, weights, dihedral_index, dtype)
        loss = 10 * torch.log10(mse + MSE_FLOOR).mean()  # The negative PSNR.
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), MAX_GRADIENT_NORM, error_if_nonfinite=True)

        # Linear warm-up, then linear decay.
        schedule_factor = min((step + 1) / WARMUP_STEPS, 1 - step / step_count)
        for optimizer, peak_learning_rate in zip(optimizers, peak_learning_rates, strict=True):
            optimizer.param_groups[0]["lr"] = peak_learning_rate * schedule_factor
            optimizer.step()
            optimizer.zero_grad()

        losses.append(loss.item())
        if (step + 1) % CHECKPOINT_INTERVAL == 0:
            print(f"step {step + 1}: {-np.mean(losses[-CHECKPOINT_INTERVAL:]):.2f} dB", flush=True)
            save_checkpoint(checkpoint_path, step + 1, weights, optimizers)
    return {name: weight.detach().numpy().astype(np.float16) for name, weight in weights.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo_directory", type=Path)
    parser.add_argument("work_directory", type=Path, help="for the checkpoint and 2 GB of guides")
    parser.add_argument("--steps", type=int, default=25_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument(
        "--guides", action="store_true", help="only compute the guides, in a second process"
    )
    parser.add_argument("--out", default=Path(network.__file__).with_name("weights.npz"))
    arguments = parser.parse_args()

    arguments.work_directory.mkdir(parents=True, exist_ok=True)
    photos = load_photos(arguments.photo_directory)
    if arguments.guides:
        for index in range(GUIDED_EXAMPLE_COUNT):
            load_guided_example(photos, arguments.seed, index, arguments.work_directory)
        return
    weights = train_network(
        photos,
        step_count=arguments.steps,
        seed=arguments.seed,
        work_directory=arguments.work_directory,
        dtype=getattr(torch, arguments.dtype),
    )
    np.savez(arguments.out, **weights)


if __name__ == "__main__":
    main()
