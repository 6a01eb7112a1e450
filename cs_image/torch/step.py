"""One training step: simulate a batch, reconstruct it, and update the weights."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from cs_image.torch.network import TORCH_BACKEND, compile_training_stage
from cs_image.torch.optimizer import Optimizer
from cs_image.torch.options import TrainingOptions
from cs_image.torch.projection import build_data_consistency_step
from cs_image.torch.simulation import Batch, Simulator
from cs_image.unrolled.config import NetworkConfig
from cs_image.unrolled.network import run_network, run_stage

_MSE_FLOOR = (0.5 / 255) ** 2  # Errors below half a quantization step barely count.
_GRAPH_WARMUP_STEP_COUNT = 3


class TrainingStep:
    """Trains `weights` in place. The loss is the negative mean PSNR of the batch.

    Construct it while the learning rate is 0, since capturing a CUDA graph runs a few steps.

    Attributes
    ----------
    run : callable
        Enqueues one step.
    psnr_sum : 0-d tensor
        Accumulates the PSNR of each step, in dB.
    """

    def __init__(
        self,
        config: NetworkConfig,
        weights: Mapping[str, Tensor],
        simulator: Simulator,
        optimizer: Optimizer,
        options: TrainingOptions,
    ) -> None:
        self._config, self._weights = config, weights
        self._simulator, self._optimizer = simulator, optimizer
        self.psnr_sum = torch.zeros_like(optimizer.learning_rate)
        is_cuda = self.psnr_sum.is_cuda
        self._dtype = torch.bfloat16 if is_cuda and options.use_bfloat16 else torch.float32
        self._use_compiler = options.use_compiler
        self._stage_function = compile_training_stage() if options.use_compiler else run_stage
        self.run: Callable[[], None] = lambda: self._train_on_batch(simulator.sample_batch())
        if is_cuda and options.use_prefetch:
            self._batch = simulator.sample_batch()
            self._prefetch_stream = torch.cuda.Stream()
            self.run = self._run_with_prefetch
        if is_cuda and options.use_cuda_graph:
            self.run = _capture_graph(self.run).replay
        self.psnr_sum.zero_()

    def _run_with_prefetch(self) -> None:
        self._prefetch_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._prefetch_stream):
            next_batch = self._simulator.sample_batch()
        self._train_on_batch(self._batch)
        torch.cuda.current_stream().wait_stream(self._prefetch_stream)
        pairs = zip(self._batch.list_tensors(), next_batch.list_tensors(), strict=True)
        for destination, source in pairs:
            destination.copy_(source)

    def _train_on_batch(self, batch: Batch) -> None:
        layout = self._simulator.layout
        enforce_data = build_data_consistency_step(
            batch.operator,
            layout,
            batch.target,
            batch.noise_energy,
            use_compiler=self._use_compiler,
        )
        x = run_network(
            TORCH_BACKEND,
            self._config,
            self._weights,
            batch.x0,
            enforce_data,
            batch.condition,
            batch.sigma,
            feature_dtype=self._dtype,
            stage_function=self._stage_function,
        )
        mse = (x - batch.reference).square().mean((2, 3)).sum(1) / layout.is_present.sum(1)
        loss = 10 * (mse + _MSE_FLOOR).log10().mean()
        self._optimizer.update_weights(torch.autograd.grad(loss, list(self._weights.values())))
        self.psnr_sum -= loss.detach()


def _capture_graph(function: Callable[[], None]) -> torch.cuda.CUDAGraph:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_GRAPH_WARMUP_STEP_COUNT):
            function()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        function()
    return graph
