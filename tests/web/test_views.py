"""The HTML of the demo's panels."""

from dataclasses import replace

import numpy as np
import pytest

from cs_image.web import views
from cs_image.web.images import downscale_image, read_upload
from cs_image.web.runs import Download, Run, Settings
from support.demo import load_small_sample, run_to_completion


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (7, 5, 2), (40, 30, 5)])
def test_all_panels_render_for_constant_image_of_unusual_shape(tmp_path, shape):
    np.save(tmp_path / "zeros.npy", np.zeros(shape))
    run = Run(downscale_image(read_upload(tmp_path / "zeros.npy"), 64), Settings())
    frame = run_to_completion(run)
    assert views.render_images(run, frame).count("<img") == 4
    assert "exact" in views.render_scores(run, frame)
    assert "<img" in views.render_convergence(frame.result)
    assert "<img" in views.render_histogram(run.image, "db8", None)
    assert len(run.create_downloads(frame.result, tmp_path)) == 4


def test_user_text_is_escaped_exactly_once():
    name = "<script>.png"
    image = replace(load_small_sample("text"), name=name)
    run = Run(image, Settings(solver="mbcs"))
    fragments = [
        views.render_scores(run, run_to_completion(run)),
        views.render_error(f"cannot read {name}"),
        views.render_menu_options({"upload 0": image.label}),
        views.render_upload_status([image, image], []),
        views.render_upload_status([], [f"cannot read {name}"]),
        views.render_downloads([Download("Input", name, b"")]),
        views.render_commands({"Input": f"csimage reconstruct {name}"}),
    ]
    for fragment in fragments:
        html = views.render_panel(fragment, request_id=1)
        assert "&lt;script&gt;.png" in html
        assert "<script>" not in html


def test_single_valid_upload_has_no_status_message():
    assert views.render_upload_status([load_small_sample("text")], []) == ""
