"""The HTML report and the LaTeX tables of a comparison."""

from html.parser import HTMLParser

from cs_image import compare
from cs_image.experiments.compare import report
from cs_image.reports.latex import escape_latex
from cs_image.reports.style import encode_figure
from support.comparison import GRAY_IMAGE, ONE_IMAGE, PHI, TWO_IMAGES, attenuate, back_project

SPECIAL_CHARACTERS = "[_a&b#%$\\x${c}~^<script>é中--\x1b\udcff"


class PageContents(HTMLParser):
    """The start tags and the text nodes of a page."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.texts = []
        self.feed(html.encode().decode())  # Encoding fails on a lone surrogate.

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_names_are_escaped_and_the_page_is_self_contained():
    solvers = {SPECIAL_CHARACTERS: back_project, "_b": attenuate}
    result = compare({SPECIAL_CHARACTERS: GRAY_IMAGE}, solvers, 0.3)
    figure = result.ratio_plot()
    page = PageContents(report.render_html(result, {"plot": (encode_figure(figure, "png"), "png")}))
    assert figure.legends[0].get_texts()[1].get_text() == "_b"
    assert "script" not in dict(page.tags)
    urls = [attrs[name] for _, attrs in page.tags for name in ("src", "href") if name in attrs]
    assert [url[:5] for url in urls] == ["data:"] * 2
    assert SPECIAL_CHARACTERS[:-2] + "??" in page.texts
    for latex in (report.render_summary_latex(result), report.render_images_latex(result)):
        assert latex.isascii()
        assert f"\n{escape_latex(SPECIAL_CHARACTERS)} & " in latex


def test_page_lists_the_parameters_needed_to_repeat_the_comparison():
    result = compare(
        ONE_IMAGE,
        {"custom": (back_project, {"gain": 0.5})},
        operators=["block", "hadamard"],
        seeds=[3, 4],
        matrix={"<phi>": PHI[:36]},
        order="zig-zag",
        bits=8,
    )
    text = "".join(PageContents(report.render_html(result, {})).texts)
    assert "custom ran with gain=0.5." in text
    assert "The matrix <phi> is 36 × 144" in text
    assert "in zig-zag order" in text
    assert "seeded with 3 and 4" in text
    assert "(custom, no noise, bits 8)" in text


def test_latex_escapes_every_special_character():
    assert escape_latex(SPECIAL_CHARACTERS) == (
        r"{[}\_a\&b\#\%$\mathdollar$$\backslash$x$\mathdollar$$\{$c$\}$\textasciitilde{}"
        r"\textasciicircum{}$<$script$>$\'{e}{[}U+4E2D{]}-\kern0pt{}-?{}?{}"
    )


def test_caption_reports_a_truncated_image_list(monkeypatch):
    monkeypatch.setattr(report, "_MAX_LATEX_IMAGE_COUNT", 1)
    latex = report.render_images_latex(compare(TWO_IMAGES, back_project, 0.3))
    assert "the first 1 of 2 pictures" in latex
    assert "transposed" not in latex
