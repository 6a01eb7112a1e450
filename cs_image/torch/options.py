"""The settings of a training run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from cs_image.errors import InputError

_SAMPLE_COUNTS = {
    "multilevel": 16,
    "adaptive": 4,
    "hadamard": 2,
    "fourier": 2,
    "uniform": 2,
    "block": 2,
}


@dataclass(frozen=True)
class TrainingOptions:
    """How to train. The defaults are meant for random initial weights and a data-center GPU.

    Attributes
    ----------
    duration_seconds : float
        The total training time, including that of a resumed checkpoint but not compilation.
    max_step_count : int, optional
        Ends the schedule after this many steps, if that is sooner.
    learning_rate, weight_decay : float
        Muon's peak learning rate, which fine-tuning should lower, and its decoupled decay.
    sample_counts : mapping
        The samples per batch of each simulated operator; see `Simulator`.
    seed : int
        Seeds PyTorch's global generators.
    report_interval_seconds : float
        The time between progress reports, and between checkpoints.
    device : str
        A PyTorch device, such as "cpu" or "cuda".
    use_compiler : bool
        Whether to use `torch.compile`, which needs a C compiler.
    use_bfloat16, use_cuda_graph, use_prefetch : bool
        On CUDA only: whether to convolve in bfloat16, to replay the step as a graph, and to
        simulate the next batch on a second stream.
    """

    duration_seconds: float
    max_step_count: int | None = None
    learning_rate: float = 0.005
    weight_decay: float = 0.04
    sample_counts: Mapping[str, int] = field(default_factory=_SAMPLE_COUNTS.copy)
    seed: int = 0
    report_interval_seconds: float = 20.0
    device: str = "cpu"
    use_compiler: bool = False
    use_bfloat16: bool = True
    use_cuda_graph: bool = True
    use_prefetch: bool = True

    def __post_init__(self) -> None:
        for name in ("duration_seconds", "max_step_count", "learning_rate"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be positive and finite, got {value!r}")
        for name in ("weight_decay", "seed", "report_interval_seconds"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise InputError(f"{name} must be non-negative and finite, got {value!r}")
