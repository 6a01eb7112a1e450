"""The expansion of dataclasses into command-line options."""

from dataclasses import dataclass
from typing import Annotated

import typer
from typer.testing import CliRunner

from cs_image.cli.option_groups import expand_option_groups, list_flags, list_provided_flags


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    skip_rows: Annotated[int | None, typer.Option()] = None
    is_complex: Annotated[bool, typer.Option("--complex")] = False
    variable: Annotated[str | None, typer.Option()] = None


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    size: Annotated[int, typer.Option()]
    variable: Annotated[str | None, typer.Option()] = None


def invoke_command(arguments, exclude=()):
    """Return the exit code, and the arguments of each call that the command received."""
    app = typer.Typer()
    calls = []

    @app.command()
    @expand_option_groups(exclude=exclude)
    def record_call(name: str, input_options: InputOptions, output_options: OutputOptions) -> None:
        calls.append((name, input_options, output_options))

    return CliRunner().invoke(app, arguments.split()).exit_code, calls


def test_command_receives_groups_and_shared_option_reaches_both():
    _, calls = invoke_command("a --size 3 --complex --variable y")
    expected_input = InputOptions(is_complex=True, variable="y")
    assert calls == [("a", expected_input, OutputOptions(size=3, variable="y"))]


def test_field_without_default_is_required():
    assert invoke_command("a") == (2, [])


def test_excluded_field_has_no_option_and_keeps_default():
    assert invoke_command("a --size 3 --skip-rows 1", exclude=["skip_rows"]) == (2, [])
    _, calls = invoke_command("a --size 3", exclude=["skip_rows"])
    assert calls == [("a", InputOptions(), OutputOptions(size=3))]


def test_flags_are_explicit_or_derived_from_field_names():
    assert list_flags(InputOptions()) == ["--skip-rows", "--complex", "--variable"]


def test_zero_counts_as_provided():
    assert list_provided_flags(InputOptions(skip_rows=0)) == ["--skip-rows"]
