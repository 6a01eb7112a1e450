"""The mapping between measurements and the fields and arrays of a measurement file."""

from collections.abc import Callable, Mapping
from typing import Any

from cs_image._util.arrays import Array
from cs_image.catalog import OPERATORS
from cs_image.errors import InputError, check_choice
from cs_image.files.measurement_file import ExtraArrays, open_archive, write_archive
from cs_image.files.output import StrPath
from cs_image.operators.base import PictureOperator
from cs_image.operators.state import STATE_FIELD_NAMES, OperatorState, StatefulOperator
from cs_image.pipeline.spec import Spec

# The attribute of `Spec` for each stored field, in the stored order. The keys are part of the file
# format that docs/measurement-files.md specifies, and never change.
_SPEC_ATTRIBUTES = {
    "shape": "shape",
    "color": "color",
    "counts": "counts",
    "operator": "operator",
    "seed": "seed",
    "order": "order",
    "wavelet": "wavelet",
    "levels": "levels",
    "sparse": "is_sparse",
    "noise": "noise",
    "black": "min_value",
    "white": "max_value",
    "depth": "depth",
    "rounding": "rounding",
    "peak": "peak",
    "quantized": "is_quantized",
}

Operators = tuple[PictureOperator, ...]


def write_measurements(
    path: StrPath, values: Array, spec: Spec, operators: Operators, probes: Array, *, force: bool
) -> None:
    """Write the fields of a `Measurements` to a file. Seeded `operators` may be omitted."""
    if not spec.family.is_builtin:
        raise InputError("a file cannot hold a custom operator; keep its matrix and its values")
    if spec.is_complex:
        raise InputError(
            "a file cannot hold a complex image; measure its two parts as two channels"
        )
    fields = {name: getattr(spec, attribute) for name, attribute in _SPEC_ATTRIBUTES.items()}
    # The field requires version 5, so it is set only if it affects the recovery.
    fields["quantized"] = bool(spec.quantization_step)
    state = _export_state(operators)
    fields.update(state.fields)
    extra_arrays = ExtraArrays(choices=state.streams, probes=probes, matrix=state.matrix)
    write_archive(path, values, fields, extra_arrays, force=force)


def read_measurements[T](path: StrPath, create: Callable[[Array, Spec, Operators, Array], T]) -> T:
    """Read a file, and return ``create(values, spec, operators, probes)``.

    An error that `create` raises is reported as a fault of the file.
    """
    with open_archive(path) as (fields, read_arrays):
        state_fields = {name: fields.pop(name) for name in STATE_FIELD_NAMES if name in fields}
        spec = _decode_spec(fields)
        values, extra_arrays = read_arrays(sum(spec.counts), spec.sample_count)
        state = OperatorState(
            fields=state_fields, streams=extra_arrays.choices, matrix=extra_arrays.matrix
        )
        operators = _restore_operators(spec, state)
        return create(values, spec, operators, extra_arrays.probes)


def _decode_spec(fields: Mapping[str, Any]) -> Spec:
    attributes: dict[str, Any] = {
        _SPEC_ATTRIBUTES[name]: tuple(value) if isinstance(value, list) else value
        for name, value in fields.items()
    }
    spec = Spec(**attributes)
    check_choice("operator", spec.operator, OPERATORS)
    return spec


def _export_state(operators: Operators) -> OperatorState:
    stateful_operators = [op for op in operators if isinstance(op, StatefulOperator)]
    if not stateful_operators:
        return OperatorState()
    return stateful_operators[0].export_state(stateful_operators)


def _restore_operators(spec: Spec, state: OperatorState) -> Operators:
    """Return the operators that `state` determines, or none if `spec` alone determines them."""
    operator_class = OPERATORS[spec.operator].load()
    if issubclass(operator_class, StatefulOperator):
        return operator_class.restore_operators(
            state, shape=spec.shape[:2], counts=spec.counts, seed=spec.seed
        )
    if state.matrix is not None:
        raise InputError(
            f"it has a matrix, which operator={spec.operator!r} does not take;"
            " use the original file"
        )
    return ()
