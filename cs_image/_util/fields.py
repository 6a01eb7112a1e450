"""Conversion between a dataclass and its subclasses."""

from dataclasses import fields
from typing import Any


def get_field_values(instance: object, base: type) -> dict[str, Any]:
    """Return the values, uncopied, of the fields that `instance` inherits from `base`."""
    return {field.name: getattr(instance, field.name) for field in fields(base)}
