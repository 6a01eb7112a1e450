"""The progress bar of a running solver."""

import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

from cs_image.cli.console import create_progress_bar, escape_control_characters, print_diagnostic

if TYPE_CHECKING:
    from cs_image.pipeline.progress import Progress


@contextmanager
def show_progress(title: str) -> Generator[Callable[[Progress], None]]:
    """Show a progress bar, announce kernel compilation, and yield the solver's callback.

    Meanwhile stdout is redirected to stderr, so that a custom solver's output cannot mix with
    the result.
    """
    from cs_image.kernels.jit import notify_on_first_compile

    title = escape_control_characters(title)
    with (
        notify_on_first_compile(_announce_compilation),
        create_progress_bar() as bar,
        redirect_stdout(sys.stderr),
    ):
        task = bar.add_task(title, total=None)

        def update_bar(progress: Progress) -> None:
            if progress.remaining is None:
                bar.update(task, description=f"{title}: step {progress.iteration}")
                return
            # The total is fixed at 1, because changing it resets the estimated time remaining.
            completed_fraction = progress.iteration / (progress.iteration + progress.remaining)
            bar.update(task, completed=completed_fraction, total=1)

        yield update_bar


def _announce_compilation() -> None:
    print_diagnostic("Compiling for this machine, which takes a few seconds and happens only once.")
