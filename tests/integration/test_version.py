"""The version number is the same wherever it appears."""

import re
from importlib.metadata import version
from pathlib import Path

import cs_image

CITATION_PATH = Path(__file__).parents[2] / "CITATION.cff"


def test_command_metadata_and_citation_report_the_package_version(csimage):
    citation = CITATION_PATH.read_text("utf-8")
    assert re.findall(r"^version: (.*)", citation, re.MULTILINE) == [cs_image.__version__]
    assert version("csimage") == cs_image.__version__
    assert csimage("--version").stdout == f"csimage {cs_image.__version__}\n"
