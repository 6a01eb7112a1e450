"""Expand the `solvers` argument of `compare` into uniquely labeled solver configurations."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

from cs_image.errors import InputError
from cs_image.experiments.compare.fingerprint import (
    Fingerprint,
    compute_fingerprint,
    convert_to_builtin,
)
from cs_image.solvers.base import Solver
from cs_image.solvers.config import SolverConfig, SolverLike
from cs_image.solvers.factory import (
    assign_solver_names,
    create_image_solver,
    filter_options,
    get_solver_name,
    is_image_solver,
)

SolverEntry = SolverLike | tuple[SolverLike, Mapping[str, Any]]
"""A solver, or a pair of a solver and options for that solver only."""
SolverEntries = SolverEntry | Iterable[SolverEntry] | Mapping[str, SolverEntry]


@dataclass(frozen=True, kw_only=True)
class LabeledSolver:
    """A solver configuration in a comparison.

    Attributes
    ----------
    name : str
        The name of the solver, or its key if the solvers were a mapping.
    label : str
        The name, with the options that distinguish this configuration from the others.
    options_text : str
        All non-default options except `effort`.
    config : SolverConfig
    fingerprint : Fingerprint
    """

    name: str
    label: str
    options_text: str
    config: SolverConfig
    fingerprint: Fingerprint


class _Entry(NamedTuple):
    name: str
    solver: SolverLike
    options: dict[str, Any]


def build_solvers(
    entries: SolverEntries,
    shared_options: Mapping[str, Any],
    efforts: Sequence[str | None],
    peak: float | None,
) -> list[LabeledSolver]:
    """Configure each solver at each effort, with those `shared_options` that it accepts."""
    solvers: list[LabeledSolver] = []
    unused_names = {*shared_options, "effort"} if any(efforts) else set(shared_options)
    for name, solver, entry_options in _parse_entries(entries):
        options = _select_options(solver, shared_options, entry_options)
        has_effort = "effort" in filter_options(solver, options | {"effort": "normal"})
        for effort in efforts if has_effort and "effort" not in options else [None]:
            effort_option = {"effort": effort} if effort else {}
            # A name from a mapping replaces the list of options.
            label_options = {} if isinstance(entries, Mapping) else dict(options)
            if len(efforts) > 1:
                label_options |= effort_option
            entry = _Entry(name, solver, options | effort_option)
            unused_names -= entry.options.keys()
            _append_unique(solvers, _configure_solver(entry, label_options, peak))
    if unused_names:
        option = min(unused_names)
        names = ", ".join(dict.fromkeys(solver.name for solver in solvers))
        fix = "list the denoiser in solvers" if option == "prior" else "omit it"
        raise InputError(f"none of {names} has the option {option!r}; {fix}")
    return solvers


def _parse_entries(entries: Any) -> list[_Entry]:
    if isinstance(entries, str) or _is_pair(entries) or not isinstance(entries, Iterable):
        entries = [entries]
    if isinstance(entries, Mapping):
        parsed = [_Entry(str(name), *_split_entry(entry)) for name, entry in entries.items()]
    else:
        pairs = [_split_entry(entry) for entry in entries]
        named_solvers = assign_solver_names([solver for solver, _ in pairs])
        names = {id(solver): name for name, solver in named_solvers.items()}
        parsed = [
            _Entry(solver if isinstance(solver, str) else names[id(solver)], solver, options)
            for solver, options in pairs
        ]
    if not parsed:
        raise InputError("solvers is empty; provide at least one")
    return parsed


def _is_pair(entry: object) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], Mapping)


def _split_entry(entry: Any) -> tuple[SolverLike, dict[str, Any]]:
    solver, options = entry if _is_pair(entry) else (entry, {})
    if isinstance(solver, str) and "=" in solver:
        raise InputError(
            f"unknown solver {solver!r}; write a solver's options as fista:tol=0:max_iter=9,"
            ' or in Python as ("fista", {"tol": 0, "max_iter": 9})'
        )
    return solver, {name: convert_to_builtin(value) for name, value in options.items()}


def _select_options(
    solver: SolverLike, shared_options: Mapping[str, Any], entry_options: dict[str, Any]
) -> dict[str, Any]:
    """Merge `entry_options` into the shared options that `solver` accepts."""
    candidates = dict(shared_options)
    if solver != "amp":  # Only D-AMP takes a shared denoiser.
        candidates.pop("prior", None)
    options = filter_options(solver, candidates | entry_options)
    if "debias" in shared_options and not is_image_solver(solver):
        options["debias"] = shared_options["debias"]
    return options | entry_options


def _configure_solver(
    entry: _Entry, label_options: Mapping[str, Any], peak: float | None
) -> LabeledSolver:
    name, solver, options = entry
    instance = create_image_solver(solver, options)
    # An explicit default effort gives the same fingerprint as an omitted one.
    effort = getattr(getattr(instance, "inner", instance), "effort", None)
    if effort:
        options = options | filter_options(solver, {"effort": effort})
    details = format_details(label_options.get("effort"), _format_options(label_options))
    return LabeledSolver(
        name=name,
        label=f"{name} ({details})" if details else name,
        options_text=_format_options(_get_bound_options(solver) | options),
        config=SolverConfig.from_keywords(**options | {"solver": solver, "peak": peak}),
        fingerprint=compute_fingerprint((solver, sorted(options.items()), peak)),
    )


def _append_unique(solvers: list[LabeledSolver], solver: LabeledSolver) -> None:
    """Append `solver` unless it is a duplicate, with a numeric suffix if its label is in use."""
    if (solver.name, solver.fingerprint) not in [(s.name, s.fingerprint) for s in solvers]:
        used_labels = {other.label for other in solvers}
        labels = chain([solver.label], (f"{solver.label}-{number}" for number in count(2)))
        solvers.append(replace(solver, label=next(x for x in labels if x not in used_labels)))


def _get_bound_options(solver: SolverLike) -> dict[str, Any]:
    """Return the keywords of a `partial`, or the non-default fields of a `Solver` instance."""
    if not isinstance(solver, Solver):
        return dict(solver.keywords) if isinstance(solver, partial) else {}
    return {
        field.name: getattr(solver, field.name)
        for field in fields(solver)
        if field.init and repr(getattr(solver, field.name)) != repr(field.default)
    }


def format_details(effort: str | None, options_text: str) -> str:
    """Join the effort and the other options, as in "fast effort, max_iter=5"."""
    return ", ".join(filter(None, [f"{effort} effort" if effort else "", options_text]))


def _format_options(options: Mapping[str, Any]) -> str:
    assignments = []
    for name, value in options.items():
        if not isinstance(value, str | int | float):
            value = get_solver_name(value) if callable(value) else reprlib.repr(value)
        if name not in ("effort", "peak"):
            assignments.append(f"{name}={value}")
    return ", ".join(assignments)
