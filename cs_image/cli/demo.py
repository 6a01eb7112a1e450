"""``csimage demo``."""

import signal
import time
import webbrowser
from contextlib import suppress
from typing import Annotated

import typer

from cs_image.cli.console import print_diagnostic, print_line
from cs_image.cli.progress import show_progress
from cs_image.errors import check_extra, check_integer

commands = typer.Typer()

_MAX_PORT = 65535
_SHUTDOWN_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")  # By name, because Windows lacks SIGHUP.


@commands.command("demo")
def run_demo(
    port: Annotated[
        int | None,
        typer.Option(metavar="N", description="By default 7860, or a free port if that is in use."),
    ] = None,
    browser: Annotated[bool, typer.Option(description="Open the page in your browser.")] = True,
) -> None:
    """Serve an interactive demo page, which only this computer can reach."""
    if port is not None:
        check_integer("port", port, 1, _MAX_PORT)
    check_extra("gradio", "demo")
    _raise_interrupt_on_shutdown_signals()

    with suppress(KeyboardInterrupt):
        print_diagnostic("Starting the demo...")
        from cs_image.web.server import serve_demo

        with serve_demo(port) as url:
            from cs_image.web.runs import warm_up_kernels

            with show_progress("warming up"):
                warm_up_kernels()
            print_line(f"The demo is at {url} (Ctrl-C stops it)")
            if browser:
                webbrowser.open(url)
            while True:
                time.sleep(1)


def _raise_interrupt_on_shutdown_signals() -> None:
    """Handle termination and a closed terminal like Ctrl-C, so that cleanup runs."""
    for signal_number in signal.Signals:
        if signal_number.name in _SHUTDOWN_SIGNAL_NAMES:
            signal.signal(signal_number, signal.default_int_handler)
