"""The option groups that become the core's `SensingConfig` and `SolverConfig`.

The fields hold the values as they were typed, and `to_config` parses them.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cs_image.catalog import EFFORTS, OPERATORS, ORDERS, SOLVERS, Default
from cs_image.cli import options
from cs_image.cli.loading import load_solver
from cs_image.errors import InputError

if TYPE_CHECKING:
    from cs_image.pipeline.config import SensingConfig
    from cs_image.solvers.config import SolverConfig

# Parameters of `recover` that are not solver options, so `--set` rejects them.
_RESERVED_SETTING_NAMES = ("measurements", "solver", "noise", "x0", "peak", "callback")


@dataclass(frozen=True, kw_only=True)
class SensingOptions:
    """The options that control how an image is measured."""

    ratio: Annotated[
        str | None,
        Option(
            metavar="R",
            description=options.append_default(
                "Measurements per pixel and channel, in (0, 1]; or auto, after sparsification.",
                Default.ratio,
            ),
        ),
    ] = None
    operator: Annotated[str, options.create_choice_option("Operator", OPERATORS)] = Default.operator
    matrix: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            description="The block operator's (m, B*B) matrix, which sets the ratio.",
        ),
    ] = None
    seed: options.SeedOption = 0
    order: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            description=f"Hadamard pattern order: {', '.join(ORDERS)}, or a file of indices.",
        ),
    ] = None
    color: options.ColorOption = Default.color
    wavelet: options.WaveletOption = Default.wavelet
    levels: Annotated[
        int | None, Option(description="Wavelet levels. By default they depend on the image size.")
    ] = None
    keep: options.KeepOption = None
    threshold: options.ThresholdOption = None
    noise: Annotated[
        str,
        Option(
            metavar="SIGMA", description="Add Gaussian noise, as 0.02 or 5/255; 8-bit white is 1."
        ),
    ] = "0"
    noise_seed: Annotated[int, Option(description="Seed of the noise.")] = 0
    unknown_noise: Annotated[
        bool, Option("--unknown-noise", description="Do not pass the noise level to the solver.")
    ] = False
    bits: Annotated[
        int | None, Option(metavar="N", description="Quantise the measurements to N bits.")
    ] = None

    def to_config(self) -> SensingConfig:
        """Parse the values, read the files that they name, and validate the combination."""
        from cs_image.pipeline.config import SensingConfig

        matrix = None
        if self.matrix is not None:
            from cs_image.files.matrices import read_matrix

            matrix = read_matrix(self.matrix)
        return SensingConfig(
            ratio=None if self.ratio is None else options.parse_number_or_auto("ratio", self.ratio),
            operator=self.operator,
            matrix=matrix,
            seed=self.seed,
            order=options.parse_order(self.order),
            color=self.color,
            wavelet=self.wavelet,
            levels=self.levels,
            keep=self.keep,
            threshold=self.threshold,
            noise=options.parse_number("noise", self.noise),
            noise_seed=self.noise_seed,
            known_noise=not self.unknown_noise,
            bits=self.bits,
        )


@dataclass(frozen=True, kw_only=True)
class SolverOptions:
    """The options that select and configure the solver, and the peak for its PSNR."""

    solver: Annotated[
        str | None,
        Option(
            metavar="NAME",
            description=options.append_default(
                f"{', '.join(SOLVERS)}; {options.CUSTOM_SOLVER_HELP}.",
                "lowrank, or mbcs after sparsification",
            ),
            autocompletion=lambda: list(SOLVERS),
        ),
    ] = None
    effort: Annotated[
        str | None,
        options.create_choice_option("Speed-quality trade-off of lowrank, mbcs and tv", EFFORTS),
    ] = None
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            description="Set a solver option, such as weight=0.01 or max_iter=50. Repeatable.",
        ),
    ] = None
    debias: Annotated[
        bool, Option("--debias", description="Refit the nonzero coefficients of a sparse solver.")
    ] = False
    peak: Annotated[
        str | None,
        Option(metavar="P", description="Peak value for PSNR, in image units, such as 4095/65535."),
    ] = None

    def to_config(self) -> SolverConfig:
        """Parse the values and load any custom solver. ``--set`` overrides the other options."""
        from cs_image.solvers.config import SolverConfig

        solver = None if self.solver is None else load_solver(self.solver)
        settings = {"effort": self.effort, "debias": self.debias}
        return SolverConfig.from_keywords(
            solver=solver,
            peak=None if self.peak is None else options.parse_number("peak", self.peak),
            **(settings | parse_settings(self.settings or [])),
        )


def parse_settings(assignments: Iterable[str]) -> dict[str, object]:
    """Parse the NAME=VALUE arguments of ``--set``. Hyphens in a name become underscores."""
    settings = {}
    for assignment in assignments:
        name, equals_sign, text = assignment.partition("=")
        name = name.replace("-", "_")
        if not equals_sign:
            raise InputError(f"--set {assignment} has no value; expected NAME=VALUE")
        if name in _RESERVED_SETTING_NAMES:
            raise InputError(f"--set {name}: {name} is not a solver option; omit it")
        settings[name] = _parse_setting_value(name, text)
    return settings


def _parse_setting_value(name: str, text: str) -> object:
    """Parse a denoiser reference, a JSON value, a Python Boolean, a bare word or a fraction."""
    if name == "prior":
        denoiser = load_solver(text)
        if not callable(denoiser):
            raise InputError(
                f"prior is {text!r}; expected a denoiser, as file.py:name or module:name"
            )
        return denoiser
    if text in ("True", "False"):
        return text == "True"
    try:
        return json.loads(text)
    except ValueError:
        return text if text.isalpha() else options.parse_number(name, text)
