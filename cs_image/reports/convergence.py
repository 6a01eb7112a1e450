"""Plot the convergence of solvers against the iteration and against time."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from cs_image.errors import InputError
from cs_image.reports.style import COLORS, create_figure, escape_mathtext

History = Sequence[tuple[float, float]]
"""The elapsed seconds and the convergence metric after each iteration, as in a result's history."""

_MAX_MARKED_ITERATIONS = 60  # Longer histories are drawn without markers.
_LINE_STYLES = ("-", "--", ":")  # The next one is used when the colors repeat.
_MAX_MINOR_TICK_RATIO = 100  # Over a wider range, minor ticks add nothing and are slow to draw.


def convergence_figure(
    histories: Mapping[str, History],
    label: str = "progress",
    *,
    log: bool = True,
    size: tuple[float, float] = (10, 3.4),
) -> Figure:
    """Plot one curve per history, against the iteration and against the elapsed time.

    Values that the vertical axis cannot show are omitted, such as zero on a logarithmic axis or
    the NaN of a run that diverged.

    Parameters
    ----------
    histories : mapping of str to sequence of (float, float)
        The legend label of each curve, and its (seconds, value) pairs, such as a result's
        `history`.
    label : str, default "progress"
        The label of the vertical axis.
    log : bool, default True
        Use a logarithmic vertical axis, provided that any value is positive.
    size : tuple of float, default (10, 3.4)
        The width and height of the figure, in inches.

    Returns
    -------
    matplotlib.figure.Figure
        Two panels with a shared vertical axis.

    Raises
    ------
    InputError
        If `histories` is empty.
    """
    if not histories:
        raise InputError(
            "histories is empty, so there is nothing to plot; pass a mapping such as"
            " {'fista': result.history}"
        )
    figure, (iteration_axes, time_axes) = create_figure(1, 2, size=size, sharey=True)
    curves = [np.array(history, float).reshape(-1, 2).T for history in histories.values()]
    is_logarithmic = log and any((np.isfinite(values) & (values > 0)).any() for _, values in curves)
    marker = "." if max(map(len, histories.values())) <= _MAX_MARKED_ITERATIONS else ""
    for index, (seconds, values) in enumerate(curves):
        values[~np.isfinite(values)] = np.nan
        if is_logarithmic:
            values[values <= 0] = np.nan
        line_style = _LINE_STYLES[index // len(COLORS) % len(_LINE_STYLES)]
        iterations = np.arange(1, len(values) + 1)
        iteration_axes.plot(iterations, values, linestyle=line_style, marker=marker)
        time_axes.plot(seconds, values, linestyle=line_style, marker=marker)

    iteration_axes.set(xlabel="iteration", ylabel=escape_mathtext(label), xlim=(0, None))
    iteration_axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    time_axes.set(xlabel="seconds", xlim=(0, None))
    if is_logarithmic:
        iteration_axes.set_yscale("log")
        bottom, top = iteration_axes.get_ylim()
        if top > _MAX_MINOR_TICK_RATIO * bottom:
            iteration_axes.yaxis.set_minor_locator(NullLocator())
    names = [escape_mathtext(name) for name in histories]
    figure.legend(iteration_axes.lines, names, loc="outside right upper", frameon=False)
    return figure
