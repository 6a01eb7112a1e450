"""Saved figures: text remains text, fonts are embedded, and the output is reproducible."""

import re
from base64 import b64decode
from io import BytesIO
from xml.etree import ElementTree

import matplotlib
import pytest
from fontTools.ttLib import TTFont
from PIL import Image

from cs_image.errors import InputError
from cs_image.reports.style import create_figure, encode_figure, escape_mathtext, save_figure

USER_TEXT = "</style><b> & $δ$"


def create_test_figure():
    figure, axes = create_figure()
    axes.plot([1, 2], [1, 3])
    axes.set_title("Wow", weight="bold")
    axes.set_xlabel(escape_mathtext(USER_TEXT))
    axes.set_ylabel(r"$\lambda$")
    return figure


@pytest.mark.slow
def test_pdf_embeds_truetype_fonts_regardless_of_rc_params():
    with matplotlib.rc_context({"pdf.fonttype": 3, "pdf.use14corefonts": True}):
        pdf = encode_figure(create_test_figure(), "pdf")
        assert matplotlib.rcParams["pdf.fonttype"] == 3
    assert pdf.count(b"/FontFile2") >= 3
    assert b"/Type3" not in pdf and b"/Type1" not in pdf


@pytest.mark.slow
def test_svg_keeps_text_and_embeds_font_subsets():
    root = ElementTree.fromstring(encode_figure(create_test_figure(), "svg"))
    assert USER_TEXT in [text.text for text in root.iterfind(".//{*}text")]
    characters = {}
    for style, weight, data in re.findall(
        r"font-style: (\w+); font-weight: (\d+);.*base64,(.*)\)", root.findtext(".//{*}style")
    ):
        font = TTFont(BytesIO(b64decode(data)))
        assert "glyf" in font and font["OS/2"].usWeightClass == int(weight)
        characters[style, weight] = set(map(chr, font.getBestCmap()))
    assert characters["normal", "700"] == set("Wow")
    assert characters["oblique", "400"] == {"λ"}
    assert characters["normal", "400"] >= set(USER_TEXT + "1.25")


@pytest.mark.slow
@pytest.mark.parametrize("figure_format", ["pdf", "svg"])
def test_vector_output_is_independent_of_the_date(tmp_path, monkeypatch, figure_format):
    save_figure(create_test_figure(), path := tmp_path / f"a.{figure_format.upper()}")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    assert encode_figure(create_test_figure(), figure_format) == path.read_bytes()


def test_unknown_suffix_writes_no_file(tmp_path):
    with pytest.raises(InputError, match="did you mean pdf"):
        save_figure(create_test_figure(), tmp_path / "a.pdff")
    assert not any(tmp_path.iterdir())


@pytest.mark.filterwarnings("error")
def test_user_text_is_not_parsed_as_mathtext(tmp_path):
    figure, axes = create_figure()
    axes.set_title(escape_mathtext("$x^$ 猫\n.png"))
    save_figure(figure, tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        assert image.size == (780, 520)
