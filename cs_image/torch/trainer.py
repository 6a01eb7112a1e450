"""Training or fine-tuning a network for a given time, resumably, on any device."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from cs_image.errors import InputError
from cs_image.torch.checkpoint import restore_checkpoint, write_checkpoint
from cs_image.torch.dataset import PatchDataset
from cs_image.torch.network import initialize_weights
from cs_image.torch.optimizer import Optimizer
from cs_image.torch.options import TrainingOptions
from cs_image.torch.simulation import Simulator
from cs_image.torch.step import TrainingStep
from cs_image.unrolled.config import NetworkConfig
from cs_image.unrolled.weights import TrainedNetwork, check_weights

_MAX_WARMUP_STEP_COUNT = 300
_MAX_WARMUP_FRACTION = 0.05
_DECAY_FRACTION = 0.8  # The learning rate falls linearly to 0 over this last part of the run.
_CUDA_STEPS_PER_SYNC = 10


class Progress(NamedTuple):
    """A run's totals, and the mean training PSNR in dB since the previous report."""

    step_count: int
    elapsed_seconds: float
    psnr: float


def train_network(
    dataset: PatchDataset,
    config: NetworkConfig,
    options: TrainingOptions,
    *,
    initial_weights: Mapping[str, np.ndarray] | None = None,
    checkpoint_path: Path | None = None,
    report_progress: Callable[[Progress], None] | None = None,
) -> TrainedNetwork:
    """Train a network on simulated measurements of the `dataset`.

    Parameters
    ----------
    dataset : PatchDataset
        From `build_dataset`.
    config : NetworkConfig
        The architecture.
    options : TrainingOptions
        The duration, the device and the hyperparameters.
    initial_weights : mapping, optional
        The weights to fine-tune; random by default.
    checkpoint_path : Path, optional
        Written after each report. If it exists, the run resumes from it.
    report_progress : callable, optional
        Called every `options.report_interval_seconds`, and at the end.

    Returns
    -------
    TrainedNetwork
        The final weights at full precision, for `write_network`.

    Raises
    ------
    InputError
        If the device is unavailable, or the weights or the checkpoint do not match `config`.
    FloatingPointError
        If the loss is not finite. The checkpoint keeps the state of the previous report.
    """
    device = _resolve_device(options.device)
    if initial_weights is None:
        initial_weights = initialize_weights(config, options.seed)
    check_weights(config, initial_weights)
    weights = {
        name: torch.tensor(array, dtype=torch.float32, device=device, requires_grad=True)
        for name, array in initial_weights.items()
    }
    optimizer = Optimizer(weights, options.weight_decay)
    state = weights | optimizer.state
    step_count, elapsed_seconds = 0, 0.0
    if checkpoint_path and checkpoint_path.exists():
        step_count, elapsed_seconds = restore_checkpoint(checkpoint_path, state)
    torch.manual_seed(options.seed + step_count)  # A resumed run must not repeat its batches.

    with _configure_device(device):
        simulator = Simulator(dataset, options.sample_counts, device)
        step = TrainingStep(config, weights, simulator, optimizer, options)
        for progress in _run_schedule(step, optimizer, options, step_count, elapsed_seconds):
            step_count, elapsed_seconds, _ = progress
            if report_progress:
                report_progress(progress)
            if checkpoint_path:
                write_checkpoint(checkpoint_path, state, step_count, elapsed_seconds)

    provenance = {
        "step_count": step_count,
        "elapsed_seconds": round(elapsed_seconds, 1),
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "torch_version": str(torch.__version__),
        "options": asdict(options),
    }
    arrays = {name: weight.detach().cpu().numpy() for name, weight in weights.items()}
    return TrainedNetwork(config, arrays, simulator.coverage, provenance)


def _run_schedule(
    step: TrainingStep,
    optimizer: Optimizer,
    options: TrainingOptions,
    step_count: int,
    elapsed_seconds: float,
) -> Iterator[Progress]:
    start_time = time.monotonic() - elapsed_seconds
    reported_step_count, reported_seconds = step_count, elapsed_seconds
    max_step_count = options.max_step_count or sys.maxsize
    steps_per_sync = _CUDA_STEPS_PER_SYNC if step.psnr_sum.is_cuda else 1
    fraction = max(elapsed_seconds / options.duration_seconds, step_count / max_step_count)
    while fraction < 1:
        warmup = max((step_count + 1) / _MAX_WARMUP_STEP_COUNT, fraction / _MAX_WARMUP_FRACTION)
        decay = (1 - fraction) / _DECAY_FRACTION
        optimizer.learning_rate.fill_(options.learning_rate * min(warmup, 1, decay))
        for _ in range(min(steps_per_sync, max_step_count - step_count)):
            step.run()
            step_count += 1
        psnr = step.psnr_sum.item() / (step_count - reported_step_count)
        if not math.isfinite(psnr):
            raise FloatingPointError(
                f"the loss is not finite at step {step_count}; "
                f"resume with learning_rate below {options.learning_rate}"
            )
        elapsed_seconds = time.monotonic() - start_time
        fraction = max(elapsed_seconds / options.duration_seconds, step_count / max_step_count)
        if fraction >= 1 or elapsed_seconds - reported_seconds >= options.report_interval_seconds:
            yield Progress(step_count, elapsed_seconds, psnr)
            reported_step_count, reported_seconds = step_count, elapsed_seconds
            step.psnr_sum.zero_()


def _resolve_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"device={name!r} is unavailable: {reason}") from error


@contextmanager
def _configure_device(device: torch.device) -> Iterator[None]:
    """Select a CUDA device, with TF32 matrix products and cuDNN's autotuner, temporarily."""
    if device.type != "cuda":
        yield
        return
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    previous_flags = matmul.allow_tf32, cudnn.benchmark
    matmul.allow_tf32 = cudnn.benchmark = True
    try:
        with torch.cuda.device(device):
            yield
    finally:
        matmul.allow_tf32, cudnn.benchmark = previous_flags
