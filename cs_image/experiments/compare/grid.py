"""The parameter grid of a comparison, and the label and table position of each of its methods."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal, NamedTuple

from numpy.typing import ArrayLike

from cs_image._util.arrays import Array
from cs_image.catalog import BLOCK, Default
from cs_image.errors import InputError, check_number
from cs_image.experiments.compare.fingerprint import convert_to_builtin, hash_array
from cs_image.experiments.compare.solver_configs import LabeledSolver, SolverEntries, build_solvers
from cs_image.operators.block import validate_block_matrix
from cs_image.pipeline.config import SensingConfig

Matrices = ArrayLike | Iterable[ArrayLike] | Mapping[str, ArrayLike]
Ratio = float | Literal["auto"]

_HADAMARD = "hadamard"
_SENSING_NAMES = [field.name for field in fields(SensingConfig)]


class Method(NamedTuple):
    """A solver configuration in one setting. It identifies a row of `Comparison.summary`.

    The fields are those of `Mean` with the same names.
    """

    solver: str
    operator: str
    ratio: Ratio
    noise: float
    effort: str | None
    options: str
    label: str
    matrix: str | None

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Method:
        """Extract the method from a row of `Comparison.rows`."""
        return cls._make(row[name] for name in cls._fields)


class BlockMatrix(NamedTuple):
    """A user-provided (m, B*B) matrix for the block operator."""

    name: str
    digest: str
    values: Array


@dataclass(frozen=True)
class Case:
    """One point of the grid: how to measure and recover each image."""

    solver: LabeledSolver
    sensing: SensingConfig
    matrix: BlockMatrix | None

    @cached_property
    def method(self) -> Method:
        """The summary row, which cases that differ only in the seed share."""
        return Method(
            solver=self.solver.name,
            operator=self.sensing.operator,
            ratio=self.sensing.effective_ratio,
            noise=self.sensing.noise,
            effort=self.solver.config.effort,
            options=self.solver.options_text,
            label=self.solver.label,
            matrix=self.matrix.name if self.matrix else None,
        )

    @cached_property
    def cache_key(self) -> str:
        """Everything in this case that affects a result."""
        sensing = {name: getattr(self.sensing, name) for name in _SENSING_NAMES}
        sensing["matrix"] = self.matrix.digest if self.matrix else None  # `repr` would truncate it.
        return repr((self.solver.name, self.solver.fingerprint.digest, sensing))


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The axes of a comparison, as plain data.

    `sensing` holds the sensing options that all cases share, and `options` the keywords of
    `compare` that were provided, for compare.json.
    """

    solver_labels: list[str]
    ratios: list[Ratio]
    operators: list[str]
    seeds: list[int]
    noise_levels: list[float]
    matrices: list[BlockMatrix]
    sensing: SensingConfig
    options: dict[str, Any]

    @property
    def uses_seeds(self) -> bool:
        """Whether any operator is drawn from a seed."""
        return not self.matrices or self.operators != [BLOCK]

    @property
    def has_fixed_matrix(self) -> bool:
        """Whether a matrix, and not the number of seeds, is why a method runs only once."""
        return bool(self.matrices) and (self.operators == [BLOCK] or len(self.seeds) > 1)

    def to_dict(self) -> dict[str, Any]:
        """Return the "settings" object of compare.json."""
        return {
            "solvers": self.solver_labels,
            "ratios": self.ratios,
            "operators": self.operators,
            "seeds": self.seeds,
            "matrices": {matrix.name: matrix.digest for matrix in self.matrices},
            "options": self.options,
        }


class Position(NamedTuple):
    """A table cell. The rows of one section and one column are ranked against each other."""

    section: str
    column: str
    row: str

    @property
    def setting(self) -> str:
        """The section and the column."""
        return join_labels(self.section, self.column)


class Layout:
    """Labels and table positions. The rows are solvers, or operators if there is only one solver.

    Attributes
    ----------
    ratio_labels, noise_labels : dict
        The text for each ratio and each noise level.
    ranks_operators : bool
        Whether the rows are operators.
    sweeps_noise : bool
        Whether there are several noise levels.
    positions : dict of Method to Position
    shared_label : str
        The parameters that all methods share, and that no position includes.
    """

    def __init__(self, methods: Sequence[Method]) -> None:
        self.ratio_labels = _assign_labels((method.ratio for method in methods), _format_number)
        self.noise_labels = _assign_labels((method.noise for method in methods), _format_noise_std)
        matrices = {(method.matrix, method.ratio) for method in methods if method.matrix}
        self._shows_matrix_names = len({ratio for _, ratio in matrices}) < len(matrices)
        self._sweeps_operator = len(set(map(self.format_operator, methods))) > 1
        self.ranks_operators = self._sweeps_operator and len({m.label for m in methods}) == 1
        self.sweeps_noise = len(self.noise_labels) > 1
        self._has_noise_columns = self.sweeps_noise and len(self.ratio_labels) == 1
        self.positions = {method: self._locate_method(method) for method in methods}
        first = methods[0]
        self.shared_label = join_labels(
            first.label if self.ranks_operators else "",
            "" if self._sweeps_operator else f"operator {self.format_operator(first)}",
            self._format_ratio(first) if self._has_noise_columns else "",
            "" if self.sweeps_noise else self.format_noise(first),
        )

    def format_noise(self, method: Method) -> str:
        """Return a label such as "noise 5/255" or "no noise"."""
        return f"noise {self.noise_labels[method.noise]}" if method.noise else "no noise"

    def format_operator(self, method: Method) -> str:
        """Return the operator's name, with the matrix's if two matrices have the same ratio."""
        if method.matrix and self._shows_matrix_names:
            return f"{method.operator} with {method.matrix}"
        return method.operator

    def format_setting(self, method: Method) -> str:
        """Return the operator, the ratio and, if it varies, the noise level."""
        noise = self.format_noise(method) if self.sweeps_noise else ""
        return join_labels(self.format_operator(method), self._format_ratio(method), noise)

    def _format_ratio(self, method: Method) -> str:
        return f"ratio {self.ratio_labels[method.ratio]}"

    def _locate_method(self, method: Method) -> Position:
        operator, noise = self.format_operator(method), self.format_noise(method)
        row = operator if self.ranks_operators else method.label
        has_operator_sections = self._sweeps_operator and not self.ranks_operators
        section = f"operator {operator}" if has_operator_sections else ""
        if self._has_noise_columns:
            return Position(section, noise, row)
        section = join_labels(section, noise if self.sweeps_noise else "")
        return Position(section, self._format_ratio(method), row)


def build_grid(
    solver_entries: SolverEntries,
    *,
    ratios: object,
    operators: object,
    seeds: object,
    matrix: Matrices | None,
    keywords: Mapping[str, Any],
) -> tuple[Grid, list[Case]]:
    """Validate the arguments of `compare`, and convert them to typed configurations.

    Each axis is one value or several. In `keywords`, None means unset.
    """
    options = _normalize_keywords(keywords)
    noise_levels = _parse_axis("noise", options.get("noise", 0))
    for noise_std in noise_levels:
        check_number("noise", noise_std)
    operator_names, seed_values = _parse_axis("operators", operators), _parse_axis("seeds", seeds)
    matrices = [] if matrix is None else _parse_matrices(matrix)
    if matrices:
        _check_matrix_usage(operator_names, ratios, seed_values)
    if ratios is None:
        ratios = [len(m.values) / m.values.shape[1] for m in matrices] or Default.ratios

    solver_options = {name: value for name, value in options.items() if name not in _SENSING_NAMES}
    efforts = _parse_axis("effort", solver_options.pop("effort", None))
    peak = solver_options.pop("peak", None)
    solvers = build_solvers(solver_entries, solver_options, efforts, peak)
    grid = Grid(
        solver_labels=[solver.label for solver in solvers],
        ratios=_parse_axis("ratios", ratios),
        operators=operator_names,
        seeds=seed_values,
        noise_levels=[float(noise_std or 0) for noise_std in noise_levels],
        matrices=matrices,
        sensing=_build_shared_sensing(options, operator_names),
        options={name: str(value) if callable(value) else value for name, value in options.items()},
    )
    return grid, [Case(solver, *sensing) for sensing in _expand_sensing(grid) for solver in solvers]


def _normalize_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    options = {}
    for name, value in keywords.items():
        if name in ("solver", "ratio", "operator", "seed"):
            raise InputError(f"compare has no parameter {name}={value!r}; pass it as {name}s")
        if value is not None and name in ("noise", "effort"):
            values = _parse_axis(name, convert_to_builtin(value))
            options[name] = values if len(values) > 1 else values[0]
        elif value is not None:
            options[name] = convert_to_builtin(value)
    return options


def _parse_axis(name: str, values: Any) -> list[Any]:
    """Return the distinct values of an axis that is given as a scalar or an iterable."""
    is_scalar = isinstance(values, str) or not isinstance(values, Iterable)
    items = [convert_to_builtin(value) for value in ([values] if is_scalar else values)]
    if len(getattr(values, "shape", ())) > 1 or any(isinstance(item, list) for item in items):
        raise InputError(f"{name} contains an array; for a custom operator, use recover")
    if not items:
        raise InputError(f"{name} is empty; provide at least one value")
    return list(dict.fromkeys(items))


def _parse_matrices(matrix: Any) -> list[BlockMatrix]:
    """Validate and deduplicate the matrices. The default name of a matrix is its digest."""
    if isinstance(matrix, Mapping):
        items = [(str(name), values) for name, values in matrix.items()]
    else:
        items = [("", values) for values in (matrix if _count_dimensions(matrix) > 2 else [matrix])]
    matrices: dict[str, BlockMatrix] = {}
    for name, values in items:
        try:
            values = validate_block_matrix(values)
        except InputError as error:
            raise InputError(f"cannot use {name}: {error}" if name else str(error)) from error
        digest = hash_array(values)
        matrices.setdefault(digest, BlockMatrix(name or digest, digest, values))
    if not matrices:
        raise InputError("matrix is empty; provide at least one")
    return list(matrices.values())


def _count_dimensions(values: object) -> int:
    """Count dimensions like `np.ndim`, which rejects a list of arrays with different shapes."""
    if isinstance(values, list | tuple) and values:
        return 1 + _count_dimensions(values[0])
    return getattr(values, "ndim", 0)


def _check_matrix_usage(operators: list[str], ratios: object, seeds: Sequence[int]) -> None:
    if BLOCK not in operators:
        raise InputError(f"matrix requires operator 'block', got operators={operators}")
    if operators == [BLOCK] and ratios is not None:
        raise InputError(f"each matrix sets its own ratio; omit ratios={ratios} or matrix")
    if operators == [BLOCK] and len(seeds) > 1:
        raise InputError(f"a matrix does not depend on the seed; omit seeds={seeds} or matrix")


def _build_shared_sensing(options: Mapping[str, Any], operators: list[str]) -> SensingConfig:
    shared = {name: options[name] for name in _SENSING_NAMES if name in options and name != "noise"}
    if "order" not in shared:
        return SensingConfig(**shared)
    if _HADAMARD not in operators:
        raise InputError(f"order requires operator 'hadamard', got operators={operators}")
    return SensingConfig(operator=_HADAMARD, **shared)


def _expand_sensing(grid: Grid) -> Iterator[tuple[SensingConfig, BlockMatrix | None]]:
    for operator, noise_std in product(grid.operators, grid.noise_levels):
        order = grid.sensing.order if operator == _HADAMARD else None
        config = replace(grid.sensing, operator=operator, noise=noise_std, order=order)
        if operator == BLOCK and grid.matrices:
            for matrix in grid.matrices:
                yield replace(config, seed=grid.seeds[0], matrix=matrix.values), matrix
        else:
            for ratio, seed in product(grid.ratios, grid.seeds):
                yield replace(config, ratio=ratio, seed=seed), None


def join_labels(*labels: str) -> str:
    """Join the non-empty `labels` with commas."""
    return ", ".join(filter(None, labels))


def _format_number(value: Ratio) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"


def _format_noise_std(noise_std: float) -> str:
    """Format 5/255 as a fraction, but 0.2 = 51/255 as a decimal."""
    text, numerator = _format_number(noise_std), round(noise_std * 255)
    return f"{numerator}/255" if numerator / 255 == noise_std != float(text) else text


def _assign_labels(values: Iterable[Any], format_value: Callable[[Any], str]) -> dict[Any, str]:
    """Label the values with `format_value`, or at full precision if two labels would be equal."""
    labels = {value: format_value(value) for value in values}
    is_unique = len(set(labels.values())) == len(labels)
    return labels if is_unique else {value: str(value) for value in labels}
