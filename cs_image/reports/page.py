"""Render HTML from the Jinja2 templates in ``templates/``.

A page extends ``base.html.jinja``, and is a single file that needs no script and no network.
``macros.html.jinja`` renders lists, tables and inline images.
"""

from base64 import b64encode
from functools import cache
from typing import TYPE_CHECKING

from cs_image.reports.style import COLORS, GRID_COLOR
from cs_image.reports.text import MUTED_COLOR, TEXT_COLOR, replace_unprintable

if TYPE_CHECKING:
    from jinja2 import Environment

_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}


def render_template(template_name: str, /, **context: object) -> str:
    """Render a template. Every value is HTML-escaped, with "?" for unprintable characters."""
    return _create_environment().get_template(template_name).render(context)


@cache
def _create_environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("cs_image.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_sanitize_value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["data_uri"] = _encode_data_uri
    environment.globals["colors"] = {
        "text": TEXT_COLOR,
        "muted": MUTED_COLOR,
        "grid": GRID_COLOR,
        "accent": COLORS[0],
    }
    return environment


def _sanitize_value(value: object) -> object:
    """Replace unprintable characters, except in the markup that macros and blocks return."""
    from markupsafe import Markup

    return value if isinstance(value, Markup) else replace_unprintable(value)


def _encode_data_uri(contents: bytes, image_format: str) -> str:
    return f"data:{_MEDIA_TYPES[image_format]};base64,{b64encode(contents).decode()}"
