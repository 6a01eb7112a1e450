"""Construction of a `Solver` from a name, a class, a function or a denoiser, and its options."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from functools import partial
from inspect import Parameter
from typing import Any

from cs_image.catalog import SOLVERS
from cs_image.errors import InputError, check_choice
from cs_image.solvers.base import Solver
from cs_image.solvers.config import SolverCollection, SolverConfig, SolverLike
from cs_image.solvers.functions import INJECTED_PARAMETERS, FunctionSolver, get_parameters
from cs_image.solvers.image import ImageSolver
from cs_image.solvers.pnp.methods import Denoiser
from cs_image.solvers.wavelet_domain import WaveletDomainSolver

_KEYWORD_KINDS = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY


def select_solver(config: SolverConfig, *, is_sparse: bool) -> SolverLike:
    """Return the solver that `config` names, or the default for a sparse or a natural image."""
    if config.solver is None:
        if config.prior is not None:
            return Denoiser(config.prior)
        return "mbcs" if is_sparse else "lowrank"
    if config.prior is not None and config.solver != "amp":
        raise InputError(
            f"prior requires solver=None or solver='amp', got solver="
            f"{get_solver_name(config.solver)!r}; give either a solver or a prior"
        )
    return config.solver


def resolve_solver(config: SolverConfig, *, is_sparse: bool) -> ImageSolver:
    """Validate the solver and the options in `config`, and construct the solver."""
    return create_image_solver(select_solver(config, is_sparse=is_sparse), config.solver_options)


def create_image_solver(solver: SolverLike, options: Mapping[str, Any]) -> ImageSolver:
    """Construct a solver for images. A sparse solver takes `debias` beside its own `options`."""
    options = dict(options)
    debias = bool(options.pop("debias", False))
    instance = _create_solver(solver, options, for_vectors=False)
    if not isinstance(instance, ImageSolver):
        return WaveletDomainSolver(
            inner=instance, debias=debias, tol=instance.tol, max_iter=instance.max_iter
        )
    if debias:
        raise InputError(
            f"debias applies only to sparse solvers such as fista, got solver="
            f"{get_solver_name(solver)!r}; omit debias"
        )
    return instance


def create_vector_solver(solver: SolverLike, options: Mapping[str, Any]) -> Solver:
    """Construct a solver for flat vectors."""
    if is_image_solver(solver, for_vectors=True):
        names = [name for name in SOLVERS if not is_image_solver(name, for_vectors=True)]
        raise InputError(
            f"solver {get_solver_name(solver)} works only on images, through"
            f" Measurements.from_operator; for a vector choose from {', '.join(names)}"
        )
    return _create_solver(solver, options, for_vectors=True)


def is_image_solver(solver: SolverLike, *, for_vectors: bool = False) -> bool:
    """Return whether `solver` works on pixels. All other solvers recover a sparse vector."""
    return _is_solver(_load_implementation(solver, for_vectors), ImageSolver)


def get_solver_name(solver: object) -> str:
    """Return the name of `solver` in reports. A wrapper takes the name of what it wraps."""
    if isinstance(solver, str):
        return solver
    wrapped = solver.prior if isinstance(solver, Denoiser) else getattr(solver, "func", None)
    if wrapped is not None:
        return get_solver_name(wrapped)
    return getattr(solver, "__name__", type(solver).__name__).strip("<>")


def assign_solver_names(solvers: SolverCollection) -> dict[str, SolverLike]:
    """Return each distinct solver under a unique name. The catalog's names are reserved."""
    if isinstance(solvers, Mapping):
        return {str(name): solver for name, solver in solvers.items()}
    if isinstance(solvers, str) or not isinstance(solvers, Iterable):
        solvers = [solvers]
    named_solvers: dict[str, SolverLike] = {}
    for solver in solvers:
        if isinstance(solver, str):
            if solver not in named_solvers.values():
                named_solvers[_find_unused_name(solver, named_solvers)] = solver
        elif not any(solver is other for other in named_solvers.values()):
            used_names = [*named_solvers, *SOLVERS]
            named_solvers[_find_unused_name(get_solver_name(solver), used_names)] = solver
    return named_solvers


def _find_unused_name(stem: str, used_names: Collection[str]) -> str:
    name, suffix = stem, 1
    while name in used_names:
        suffix += 1
        name = f"{stem}-{suffix}"
    return name


def list_option_names(solver: SolverLike, *, for_vectors: bool = False) -> list[str]:
    """Return the names of the options of `solver`, including one that selects a variant of it."""
    names = _list_accepted_options(_load_implementation(solver, for_vectors))
    variant_option = None if for_vectors else _get_variant_option(solver)
    return [*names, variant_option] if variant_option else names


def filter_options(
    solver: SolverLike, options: Mapping[str, Any], *, for_vectors: bool = False
) -> dict[str, Any]:
    """Return those of `options` that `solver` accepts."""
    implementation = _load_implementation(solver, for_vectors, _drop_unset(options))
    names = _list_accepted_options(implementation)
    return {name: options[name] for name in names if name in options}


def _drop_unset(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _get_variant_option(solver: SolverLike) -> str | None:
    entry = SOLVERS.get(solver) if isinstance(solver, str) else None
    return entry.variant[0] if entry and entry.variant else None


def _is_solver(implementation: object, base: type = Solver) -> bool:
    """Return whether `implementation` is a subclass or an instance of `base`."""
    cls = implementation if isinstance(implementation, type) else type(implementation)
    return issubclass(cls, base)


def _list_accepted_options(implementation: Any) -> list[str]:
    names = []
    if _is_solver(implementation):
        names += [option.name for option in fields(implementation) if option.init]
    return names + [parameter.name for parameter in _list_function_options(implementation)]


def _list_function_options(implementation: Any) -> list[Parameter]:
    """Return the parameters of a user's function after (A, y) or (image, sigma)."""
    if isinstance(implementation, Denoiser):
        function = implementation.prior
    elif _is_solver(implementation):
        return []
    else:
        function = implementation
    return [
        parameter
        for parameter in list(get_parameters(function).values())[2:]
        if parameter.kind in _KEYWORD_KINDS and parameter.name not in INJECTED_PARAMETERS
    ]


def _load_implementation(
    solver: SolverLike, for_vectors: bool, option_names: Collection[str] = ()
) -> Any:
    """Return a `Solver`, a subclass of it, or a function of A and y."""
    if isinstance(solver, str):
        check_choice("solver", solver, SOLVERS)
        return SOLVERS[solver].load(vectors=for_vectors, options=option_names)
    if _is_solver(solver):
        return solver
    if not callable(solver) or isinstance(solver, type):
        raise InputError(
            "solver must be a name, a Solver or a function (A, y) -> x,"
            f" got {get_solver_name(solver)}"
        )
    parameter_names = list(get_parameters(solver))
    is_denoiser = parameter_names[:1] == ["image"] or parameter_names[1:2] == ["sigma"]
    return Denoiser(solver) if is_denoiser else solver


def _check_options(
    solver: SolverLike, implementation: Any, options: Mapping[str, Any], *, for_vectors: bool
) -> None:
    """Reject unknown options, and missing ones that have no default."""
    description = get_solver_name(solver)
    accepted_names = list_option_names(solver, for_vectors=for_vectors)
    variant_option = _get_variant_option(solver)
    if not for_vectors and variant_option in options:
        description += f" with a {variant_option}"
        accepted_names = _list_accepted_options(implementation)
    unknown_names = [name for name in options if name not in accepted_names]
    if unknown_names:
        raise InputError(
            f"solver {description} has no option {unknown_names[0]!r};"
            f" it has {', '.join(accepted_names) or 'none'}"
        )
    for parameter in _list_function_options(implementation):
        if parameter.default is parameter.empty and parameter.name not in options:
            raise InputError(
                f"solver {description} needs {parameter.name}; give --set {parameter.name}=VALUE"
            )


def _create_solver(solver: SolverLike, options: Mapping[str, Any], *, for_vectors: bool) -> Solver:
    options = _drop_unset(options)
    implementation = _load_implementation(solver, for_vectors, options)
    _check_options(solver, implementation, options, for_vectors=for_vectors)
    if isinstance(implementation, Denoiser):
        options = _bind_denoiser_options(implementation, options)
    if isinstance(implementation, Solver):
        return replace(implementation, **options) if options else implementation
    if _is_solver(implementation):
        defaults = {} if for_vectors else implementation.image_defaults
        return implementation(**{**defaults, **options})
    return FunctionSolver(function=implementation, keywords=options)


def _bind_denoiser_options(solver: Denoiser, options: Mapping[str, Any]) -> dict[str, Any]:
    """Replace the options of the user's function by a `prior` to which they are bound."""
    function_names = {parameter.name for parameter in _list_function_options(solver)}
    function_options = {name: value for name, value in options.items() if name in function_names}
    loop_options = {name: value for name, value in options.items() if name not in function_names}
    if function_options:
        loop_options.setdefault("prior", partial(solver.prior, **function_options))
    return loop_options
