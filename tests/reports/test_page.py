"""HTML templates: escaping of user-provided text, and the structure of tables."""

from xml.etree import ElementTree

import numpy as np
import pytest

from cs_image import fit
from cs_image.reports.fit_page import render_fit_page
from cs_image.reports.table import TextTable

USER_TEXT = "<b>&\"'{{ 1 + 1 }}"


@pytest.fixture(scope="module")
def empty_fit():
    return fit(np.zeros((4, 4)))


def test_page_escapes_title_heading_and_notes(empty_fit):
    page = render_fit_page(empty_fit, USER_TEXT, png=b"figure", notes=[USER_TEXT])
    assert page.count("&lt;b&gt;&amp;&#34;&#39;{{ 1 + 1 }}") == 3
    assert "<b>" not in page


def test_page_replaces_unprintable_characters(empty_fit):
    page = render_fit_page(empty_fit, "a\x1b\udcff.png", png=b"figure")
    assert b"a??.png" in page.encode()


def test_table_escapes_every_kind_of_cell():
    table = TextTable(
        "",
        header=[USER_TEXT, USER_TEXT],
        rows=[[USER_TEXT, USER_TEXT]],
        spans=[(USER_TEXT, 1)],
        sections={0: USER_TEXT},
    )
    cells = ElementTree.fromstring(table.to_html()).iterfind(".//tr/*")
    assert [cell.text for cell in cells if cell.text] == [USER_TEXT] * 6


def test_table_marks_labels_spans_sections_and_bold_cells():
    table = TextTable(
        "",
        header=["name", "PSNR", "SSIM"],
        rows=[["tv", "30", "0.9"]],
        spans=[("ratio 0.25", 2)],
        sections={0: "multilevel"},
        bold={(0, 1)},
    )
    rows = ElementTree.fromstring(table.to_html()).iter("tr")
    assert [[cell.attrib for cell in row] for row in rows] == [
        [{"class": "label"}, {"class": "span", "colspan": "2"}],
        [{"class": "label"}, {}, {}],
        [{"class": "section", "colspan": "3"}],
        [{"class": "label"}, {"class": "best"}, {}],
    ]
