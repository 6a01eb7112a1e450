"""``csimage reproduce``."""

from pathlib import Path

import pytest

from cs_image import read_image
from cs_image.experiments.published import EXPERIMENTS


def test_without_a_name_the_experiments_are_listed(csimage):
    (record,) = csimage("reproduce", "--json").records
    assert [row["name"] for row in record["experiments"]] == list(EXPERIMENTS)
    assert "nsgpbb" in csimage("reproduce").stdout


@pytest.mark.slow
def test_figure_and_tables_are_written(csimage):
    arguments = "reproduce", "ista-spikes", "--trials", 2, "-o", "new"
    (record,) = csimage(*arguments, "--json").records
    assert read_image(record["figure"]).std() > 0.01
    assert "| iterations | 750 |" in Path("new/ista-spikes.md").read_text("utf-8")
    assert "Published" in csimage(*arguments).stdout


@pytest.mark.slow
def test_pdf_figure_overwrites_only_csimage_outputs(csimage):
    arguments = "reproduce", "ista-spikes", "--trials", 1, "-o", ".", "--format", "pdf"
    figure = Path("ista-spikes.pdf")
    figure.write_text("user file")
    assert csimage(*arguments).exit_code == 2
    assert figure.read_text() == "user file"
    assert csimage(*arguments, "--force").exit_code == 0
    assert csimage(*arguments).exit_code == 0
    assert figure.read_bytes().startswith(b"%PDF")
    link = "\n[Ten spikes by proximal gradient](ista-spikes.pdf)"
    assert link in Path("ista-spikes.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nsgpb"], "did you mean nsgpbb"),
        (["nsgpbb", "--trials", "0"], "trials is 0"),
        (["nsgpbb", "--format", "eps"], "unknown format 'eps'; choose from png, pdf, svg"),
        (["nsgpbb", "--seed", "-1"], "seed is -1"),
    ],
)
def test_invalid_arguments_write_nothing(csimage, tmp_path, arguments, message):
    csimage("reproduce", *arguments, "-o", "new").assert_input_error(message)
    assert not any(tmp_path.iterdir())
