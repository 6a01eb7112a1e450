"""The exception for invalid input, and the argument checks that many modules share.

Each check takes the name of the parameter, for use in its error message.
"""

import math
import reprlib
from collections.abc import Collection
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral, Real


class InputError(ValueError):
    """An invalid argument, option or file.

    The message is one line that gives the cause and then the fix. The ``csimage`` command prints
    it without a traceback, and exits with status 2.

    Examples
    --------
    >>> import cs_image
    >>> try:
    ...     cs_image.measure(cs_image.sample("text"), ratio=25)
    ... except cs_image.InputError as error:
    ...     print(error)
    ratio is 25; give a number above 0 and at most 1, such as 0.25
    """


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Raise InputError, suggesting the closest match, unless `value` is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return
    fix = f"choose from {', '.join(choices)}"
    if not isinstance(value, str):
        raise InputError(f"{name} has type {type(value).__name__}, not str; {fix}")
    matches = get_close_matches(value, choices, n=1)
    suggestion = f" (did you mean {matches[0]}?)" if matches else ""
    raise InputError(f"unknown {name} {value!r}{suggestion}; {fix}")


def check_number(name: str, value: object, *, positive: bool = False) -> None:
    """Raise InputError unless `value` is finite and at least 0, or above 0 if `positive`.

    None is accepted, since it selects the default.
    """
    if value is None:
        return
    is_nonnegative = isinstance(value, Real) and 0 <= float(value) < math.inf
    if not is_nonnegative or (positive and value == 0):
        constraint = "above 0" if positive else "of 0 or more"
        raise InputError(f"{name} is {reprlib.repr(value)}; give one finite number {constraint}")


def check_integer(name: str, value: object, min_value: int, max_value: float = math.inf) -> None:
    """Raise InputError unless `value` is an integer from `min_value` to `max_value` inclusive."""
    if isinstance(value, Integral) and min_value <= int(value) <= max_value:
        return
    if max_value == math.inf:
        constraint = f"of {min_value} or more"
    else:
        constraint = f"from {min_value} to {max_value}"
    raise InputError(f"{name} is {value!r}; give an integer {constraint}")


def check_ratio(ratio: object) -> None:
    """Raise InputError unless the sampling `ratio` is in (0, 1]."""
    if not isinstance(ratio, Real) or not 0 < float(ratio) <= 1:
        raise InputError(f"ratio is {ratio!r}; give a number above 0 and at most 1, such as 0.25")


def check_extra(module: str, extra: str) -> None:
    """Raise InputError unless `module`, which the package's `extra` installs, can be imported."""
    if find_spec(module) is None:
        raise InputError(
            f"{module} is not installed; for the '{extra}' extra, run in the csimage directory: "
            f'pip install ".[{extra}]"'
        )
