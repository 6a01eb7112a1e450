"""Serialization of results as standard-conforming JSON."""

import json
import math
from collections.abc import Mapping


def dump_strict_json(record: object, indent: int | None = None) -> str:
    """Serialize `record`, with null for infinity and NaN, which JSON lacks.

    Objects that JSON has no type for, such as paths, are converted with `str`.
    """
    return json.dumps(_replace_non_finite(record), indent=indent, allow_nan=False, default=str)


def _replace_non_finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_replace_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
