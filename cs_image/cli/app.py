"""The entry point, which registers the commands and maps exceptions to exit codes."""

import sys
from typing import Annotated

import typer

from cs_image import __version__
from cs_image.cli import compare, demo, fit, patterns, reconstruct, reproduce
from cs_image.cli.console import configure_output_encoding, print_error
from cs_image.cli.recover import command as recover
from cs_image.errors import InputError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (reconstruct, recover, patterns, fit, compare, reproduce, demo):
    app.add_typer(module.commands)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"csimage {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, description="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Compressed sensing of images: measure, recover and score, with nothing to tune."""


def main() -> None:
    """Run the command line. Invalid input exits with code 2, and a system error with code 1."""
    configure_output_encoding()
    try:
        app(prog_name="csimage")
    except InputError as error:
        print_error(error)
        sys.exit(2)
    except (OSError, MemoryError) as error:
        print_error(str(error) or "out of memory")
        sys.exit(1)
