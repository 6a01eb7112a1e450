"""The options of `recover` as one typed value."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from numpy.typing import ArrayLike

from cs_image.denoisers.base import DenoiseFunction
from cs_image.solvers.base import Solver

SolverLike = str | Solver | type[Solver] | Callable[..., Any]
"""A name in `catalog.SOLVERS`, a `Solver` or its class, a function ``(A, y) -> x``, or a denoiser
``(image, sigma) -> image``, which is recognised by either of those parameter names."""
SolverCollection = SolverLike | Iterable[SolverLike] | Mapping[str, SolverLike]
"""One solver, several, or a mapping from display names to solvers."""


@dataclass(frozen=True, kw_only=True, eq=False)
class SolverConfig:
    """How to recover an image. The fields are the keywords of `recover`, and None means unset.

    `options` holds the keywords that only some solvers have, such as `weight`.
    """

    solver: SolverLike | None = None
    prior: DenoiseFunction | None = None
    noise: float | Literal["auto"] | None = None
    x0: ArrayLike | None = field(default=None, repr=False)
    peak: float | None = None
    effort: str | None = None
    debias: bool = False
    tol: float | None = None
    max_iter: int | None = None
    options: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """Sort the keywords of a public function into fields and solver-specific `options`."""
        field_names = {option.name for option in fields(cls)} - {"options"}
        common = {name: value for name, value in keywords.items() if name in field_names}
        specific = {name: value for name, value in keywords.items() if name not in field_names}
        return cls(**common, options=specific)

    @property
    def solver_options(self) -> dict[str, object]:
        """The options that the solver itself takes, with None for those that are unset."""
        options = dict(self.options)
        options.update(effort=self.effort, debias=self.debias, tol=self.tol, max_iter=self.max_iter)
        if self.solver is not None:  # Otherwise the prior is the solver.
            options["prior"] = self.prior
        return options

    def __getstate__(self) -> bytes:
        # A user's solver or prior may be a lambda or a local class, which `pickle` rejects.
        import cloudpickle

        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        import cloudpickle

        vars(self).update(cloudpickle.loads(state))
