"""Option groups: dataclasses whose fields are command-line options.

Typer reads a command's options from its flat signature. `expand_option_groups` generates that
signature from dataclasses, so that commands can share options and receive them as typed objects.
"""

from collections.abc import Callable, Collection
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, get_args

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

type Command = Callable[..., None]


def expand_option_groups(*, exclude: Collection[str] = ()) -> Callable[[Command], Command]:
    """Return a decorator that exposes each dataclass parameter as one option per field.

    The command receives an instance of each dataclass. Fields of the same name in several groups
    share one option. Fields named in `exclude` get no option and keep their defaults.
    """

    def decorate_command(command: Command) -> Command:
        command_signature = signature(command)
        flat_parameters: dict[str, Parameter] = {}
        field_names: dict[str, list[str]] = {}
        for name, parameter in command_signature.parameters.items():
            if is_dataclass(parameter.annotation):
                options = _convert_fields_to_parameters(fields(parameter.annotation), exclude)
                field_names[name] = list(options)
                flat_parameters |= options
            else:
                flat_parameters[name] = parameter.replace(kind=Parameter.KEYWORD_ONLY)

        @wraps(command)
        def run_command(**values: object) -> None:
            arguments = {}
            for name, parameter in command_signature.parameters.items():
                if name in field_names:
                    group_values = {key: values[key] for key in field_names[name]}
                    arguments[name] = parameter.annotation(**group_values)
                else:
                    arguments[name] = values[name]
            command(**arguments)

        flat_signature = command_signature.replace(parameters=list(flat_parameters.values()))
        run_command.__signature__ = flat_signature  # type: ignore[attr-defined]
        run_command.__annotations__ = {
            name: parameter.annotation for name, parameter in flat_parameters.items()
        }
        return run_command

    return decorate_command


def _convert_fields_to_parameters(
    group_fields: Collection[Field[object]], exclude: Collection[str]
) -> dict[str, Parameter]:
    return {
        field.name: Parameter(
            field.name,
            Parameter.KEYWORD_ONLY,
            default=Parameter.empty if field.default is MISSING else field.default,
            annotation=field.type,
        )
        for field in group_fields
        if field.name not in exclude
    }


def list_flags(group: DataclassInstance) -> list[str]:
    """List the flags of all options in `group`, such as ``--skip-rows``."""
    return [_get_flag(field) for field in fields(group)]


def list_provided_flags(group: DataclassInstance) -> list[str]:
    """List the flags of the options in `group` that are on the command line.

    Every field must default to None, or to False for a switch. With any other default, an omitted
    option could not be distinguished from one that was provided with that value.
    """
    flags = []
    for field in fields(group):
        assert field.default is None or field.default is False, field.name
        if getattr(group, field.name) is not field.default:
            flags.append(_get_flag(field))
    return flags


def _get_flag(field: Field[object]) -> str:
    _, option = get_args(field.type)
    # Inside `Annotated`, an explicit flag is the first argument of `Option`, named `default`.
    if isinstance(option.default, str):
        return option.default
    return "--" + field.name.replace("_", "-")
