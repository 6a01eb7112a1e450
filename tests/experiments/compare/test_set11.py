"""Published scores are shown only for the exact Set11 protocol."""

import numpy as np
import pytest

from cs_image import compare
from cs_image.experiments.compare import report, set11
from cs_image.experiments.compare.fingerprint import hash_array
from support.comparison import ONE_IMAGE, PHI, TWO_IMAGES, UINT8_IMAGE, back_project

PROTOCOL = {
    "pictures": TWO_IMAGES,
    "solvers": back_project,
    "operators": "block",
    "matrix": PHI[:36],
}


@pytest.fixture(autouse=True)
def replace_set11(monkeypatch):
    """Make `PROTOCOL` the published protocol."""
    digests = {name: hash_array(image) for name, image in TWO_IMAGES.items()}
    monkeypatch.setattr(set11, "IMAGE_DIGESTS", digests)
    scores = {"ISTA-Net+": 1.25, "DP-DUN": 77.5}
    monkeypatch.setattr(set11, "PSNR_BY_MATRIX_DIGEST", {hash_array(PHI[:36]): scores})


def test_published_scores_are_listed_for_their_matrix_without_noise():
    renamed = {"b": (UINT8_IMAGE.T / 255).astype(np.float32), "a": UINT8_IMAGE}
    overrides = {"pictures": renamed, "matrix": [PHI[:72], PHI[:36]], "noise": [0, 0.1]}
    result = compare(**PROTOCOL | overrides)
    rows = report.build_listing_table(result).rows
    assert [row[:5] for row in rows if "published" in row[0]] == [
        ["ISTA-Net+ (published, same matrix)", "block", "0.25", "0", "1.25"],
        ["DP-DUN (published, same protocol)", "block", "0.25", "0", "77.50"],
    ]
    latex, html = report.render_summary_latex(result), report.render_html(result, {})
    assert r"same protocol) & -- & -- & \textbf{77.50} & -- \\" in latex
    assert f"{77.5 - round(result.summary[1].psnr_db, 2):.2f} dB below DP-DUN" in html
    assert "Zhang and Ghanem" in latex
    assert "Zhang and Ghanem" in html


@pytest.mark.parametrize(
    "overrides",
    [
        {"pictures": ONE_IMAGE},
        {"pictures": TWO_IMAGES | {"duplicate": UINT8_IMAGE}},
        {"pictures": TWO_IMAGES | {"camera": UINT8_IMAGE ^ (np.arange(32) == 5).astype(np.uint8)}},
        {"matrix": PHI[1:37]},
        {"noise": 0.01},
        {"bits": 8},
        {"keep": 0.5},
        {"peak": 0.5},
    ],
)
def test_any_deviation_from_the_protocol_omits_published_scores(overrides):
    assert compare(**PROTOCOL | overrides).published == []
