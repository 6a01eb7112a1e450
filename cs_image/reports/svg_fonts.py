"""Embed the fonts of an SVG figure in it, so that its text renders identically everywhere."""

import re
from base64 import b64encode
from collections import defaultdict
from io import BytesIO
from typing import NamedTuple
from xml.etree import ElementTree

from fontTools import subset
from matplotlib.font_manager import FontProperties, findfont

_NORMAL_WEIGHT = 400


class _FontFace(NamedTuple):
    family: str
    style: str
    weight: int


def embed_fonts(svg: bytes) -> bytes:
    """Add an ``@font-face`` rule with a TrueType subset for each font in Matplotlib's `svg`."""
    characters_by_face: dict[_FontFace, set[str]] = defaultdict(set)
    for element in ElementTree.fromstring(svg).iter():
        if not element.text:
            continue
        if face := _parse_font_face(element.get("style", "")):
            characters_by_face[face].update(element.text)
    rules = "".join(
        _format_font_rule(face, sorted(map(ord, characters)))
        for face, characters in characters_by_face.items()
    )
    return svg.replace(b"</style>", f"{rules}</style>".encode(), 1)


def _parse_font_face(css: str) -> _FontFace | None:
    """Parse the ``font`` shorthand or its separate properties; Matplotlib versions differ."""
    family = re.search(r"font[^;]*?'([^']+)'", css)
    if not family:
        return None
    style = re.search(r"font(?:-style)?: (italic|oblique)", css)
    weight = re.search(r"font(?:-weight)?: (?:[a-z-]+ )*(\d00)(?![\d.p])", css)
    return _FontFace(
        family=family[1],
        style=style[1] if style else "normal",
        weight=int(weight[1]) if weight else _NORMAL_WEIGHT,
    )


def _subset_font(face: _FontFace, code_points: list[int]) -> bytes:
    options = subset.Options(font_number=0, hinting=False)
    options.drop_tables += ["FFTM"]  # FontForge's timestamp, which would cause a warning.
    properties = FontProperties(family=[face.family], style=face.style, weight=face.weight)  # type: ignore[arg-type]
    buffer = BytesIO()
    with subset.load_font(findfont(properties), options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=code_points)
        subsetter.subset(font)
        font.save(buffer)
    return buffer.getvalue()


def _format_font_rule(face: _FontFace, code_points: list[int]) -> str:
    font_data = b64encode(_subset_font(face, code_points)).decode()
    # The range keeps the subsets of several figures in one page from overriding each other.
    unicode_range = ",".join(f"U+{code_point:X}" for code_point in code_points)
    return (
        f"\n@font-face{{font-family: '{face.family}'; font-style: {face.style};"
        f" font-weight: {face.weight}; unicode-range: {unicode_range};"
        f" src: url(data:font/ttf;base64,{font_data})}}"
    )
