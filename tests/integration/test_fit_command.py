"""The console output and the files of ``csimage fit``."""

import json
from xml.etree import ElementTree

import pytest

from cs_image.files.pictures import write_picture
from cs_image.imaging.samples import sample

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CAMERA = sample("camera")[::2, ::2]


@pytest.mark.slow
def test_every_output_has_the_summary_and_user_figure_is_kept(csimage, tmp_path):
    write_picture("cat.png", sample("chelsea")[..., 1])
    (tmp_path / "cat-fit.svg").write_text("user figure")
    result = csimage("fit", "cat.png", "--wavelet", "haar", "--format", "SVG", "-o", ".")
    assert (tmp_path / "cat-fit.svg").read_text() == "user figure"
    record = json.loads((tmp_path / "cat-2-fit.json").read_text("utf-8"))
    assert (record["best"], record["subband_wins"]["meridian"]) == ("meridian", 0)
    assert "pooled, the meridian" in record["summary"] and "12 of 12" in record["summary"]
    texts = ElementTree.parse(record["figure"]).iterfind(".//{*}text")
    figure = " ".join(text.text for text in texts)
    for output in (result.stdout, figure, (tmp_path / record["report"]).read_text("utf-8")):
        assert record["summary"] in output and record["explanation"] in output


@pytest.mark.slow
def test_command_writes_three_files_per_input(csimage, tmp_path):
    names = ["<b>é $x^$.png", "<b>É $x^$.tif"]
    write_picture(tmp_path / names[0], CAMERA)
    write_picture(tmp_path / names[1], sample("coffee")[:64, :64])
    result = csimage("fit", *names, "--json", "--keep", "0.5", in_subprocess=True)
    records = result.records
    assert [len(record["channels"]) for record in records] == [1, 3]
    assert len(list((tmp_path / "results").glob("*-fit.*"))) == 6
    assert json.loads((tmp_path / records[0]["json"]).read_text()) == records[0]
    page = (tmp_path / records[0]["report"]).read_text(encoding="utf-8")
    assert "&lt;b&gt;é $x^$.png" in page and "<b>" not in page
    assert records[0]["summary"] in page and 'src="data:image/png' in page


@pytest.mark.slow
def test_one_invalid_input_prevents_all_output(csimage, tmp_path):
    write_picture(tmp_path / "a.png", CAMERA)
    csimage("fit", "a.png", "missing.png", in_subprocess=True).assert_input_error("missing.png")
    assert not (tmp_path / "results").exists()
