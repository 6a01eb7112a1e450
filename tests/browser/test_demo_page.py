"""``csimage demo`` end to end, with a real server and real browsers.

Every test waits for a condition, never for a duration, so that it passes on a loaded machine.
"""

import re
import shutil
import signal
import subprocess

import numpy as np
import psutil
import pytest
from PIL import Image

from cs_image import read_image, reconstruct, sample
from support.browser import (
    DEMO_COMMAND,
    DESKTOP_SIZE,
    PANELS,
    SLIDER_SELECTOR,
    TIMEOUT_SECONDS,
    wait_until,
)

pytestmark = [pytest.mark.browser, pytest.mark.slow]
pytest.importorskip("gradio", reason="the demo extra is not installed")
expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect
expect.set_options(timeout=TIMEOUT_SECONDS * 1000)

SLOW_SOLVER = "reweighted-l1"  # It takes thousands of iterations.
PHONE_SIZE = (390, 700)
EXIF_ORIENTATION_TAG = 0x0112
EXIF_ROTATE_90_CLOCKWISE = 6
# The confirmation is transient, so it is recorded in the page rather than polled.
RECORD_COPY_CONFIRMATION = """button => new MutationObserver(() => {
    if (button.textContent === "Copied") button.dataset.confirmed = "true";
}).observe(button, {childList: true})"""


def test_initial_result_is_visible_downloadable_and_reproducible(chromium):
    page = chromium.page
    chromium.wait_for_result("lowrank: converged")
    for selector in ("#controls", ".images", "#scores"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    expect(page.locator("#convergence img")).to_be_visible()

    downloads = {}
    commands = {}
    copy_buttons = page.locator(".command button").all()
    for label, copy_button in zip(("Input", "Measurements"), copy_buttons, strict=True):
        with page.expect_download() as download_info:
            page.get_by_role("link", name=label).click()
        downloads[label] = download_info.value
        copy_button.evaluate(RECORD_COPY_CONFIRMATION)
        copy_button.click()
        expect(copy_button).to_have_attribute("data-confirmed", "true")
        commands[label] = chromium.evaluate("navigator.clipboard.readText()")

    assert downloads["Input"].suggested_filename == "camera-256x256.png"
    assert commands["Input"].startswith("csimage reconstruct camera-256x256.png ")
    measurement_file_name = downloads["Measurements"].suggested_filename
    assert commands["Measurements"] == f"csimage recover {measurement_file_name} --solver lowrank"
    expected = reconstruct(read_image(downloads["Input"].path()))
    chromium.wait_for_result(f"{expected.psnr_db:.1f} dB")


def test_adaptive_operator_adds_density_map(chromium):
    chromium.set_controls(operator="adaptive")
    wait_until(lambda: "per pixel" in chromium.get_text("#pictures"))
    chromium.wait_for_all_panels()
    frames = chromium.get_bounding_boxes("#pictures .frame")
    assert len(frames) == 3
    assert frames[-1].right <= DESKTOP_SIZE[0]

    chromium.set_controls(operator="multilevel")
    wait_until(lambda: len(chromium.get_bounding_boxes("#pictures .frame")) == 2)
    chromium.wait_for_all_panels()


def test_before_after_slider_keeps_position_across_runs(chromium):
    chromium.evaluate("scrollTo(0, 0)")
    (frame,) = chromium.get_bounding_boxes(".wipe")
    chromium.page.mouse.click(frame.x + frame.width / 4, frame.y + 50)
    chromium.press_key("ArrowRight")
    chromium.set_controls(solver="mbcs")
    chromium.wait_for_result("mbcs: converged")
    (handle,) = chromium.get_bounding_boxes(".handle")
    assert (handle.x - frame.x) / frame.width == pytest.approx(0.3, abs=0.01)


def test_iterates_are_streamed_and_new_settings_cancel_run(chromium, server):
    page = chromium.page
    estimate = page.locator(".wipe img + img")
    chromium.set_controls(solver=SLOW_SOLVER, picture="astronaut", operator="uniform", size=512)
    expect(page.locator("#scores .running", has_text="astronaut")).to_contain_text("step")
    expect(estimate).to_have_js_property("naturalWidth", 512)
    expect(estimate).not_to_have_attribute("src", estimate.get_attribute("src"))
    expect(estimate).to_have_attribute("src", re.compile("^data:image/jpeg"))  # Not yet final.
    wait_until(lambda: chromium.list_dimmed_panels() == PANELS[2:])

    chromium.set_controls(size=64, solver="mbcs", operator="multilevel")
    page.get_by_label("number input for Ratio").fill("")
    page.keyboard.type("0.5", delay=50)
    chromium.wait_for_result("6,144")
    assert page.locator(".toast-body").count() == 0
    # If the old run continued, it would finish last and overwrite the image.
    server_process = psutil.Process(server.process.pid)
    wait_until(lambda: server_process.cpu_percent(interval=0.3) <= 5)
    expect(estimate).to_have_js_property("naturalWidth", 64)


def test_stale_panels_dim_without_server_response(tab, server):
    def list_focusable_states():
        is_focusable = "(element.focus(), document.activeElement === element)"
        return tab.evaluate_all("#downloads a, #commands button", is_focusable)

    tab.wait_for_all_panels()
    server_process = psutil.Process(server.process.pid)
    server_process.suspend()
    try:
        tab.set_controls(ratio=0.5)
        wait_until(lambda: tab.list_dimmed_panels() == PANELS)
        assert "converged" not in tab.evaluate("document.body.innerText")
        assert list_focusable_states() == [False] * 6
    finally:
        server_process.resume()
    tab.wait_for_result("2,048")
    tab.wait_for_command("--ratio 0.5 ")
    wait_until(lambda: list_focusable_states() == [True] * 6)


def test_slow_measurement_blocks_neither_other_tab_nor_next_request(chromium, second_tab, server):
    blocked_process = server.start_blocked_measurement(chromium)
    second_tab.set_controls(
        size=64, picture="camera", solver="mbcs", ratio=0.02, operator="gaussian"
    )
    second_tab.wait_for_command("--ratio 0.02 --solver mbcs --operator gaussian")
    second_tab.wait_for_result("Measurements82")
    wait_until(lambda: chromium.list_dimmed_panels() == PANELS)
    assert blocked_process.is_running()

    chromium.set_controls(operator="multilevel")
    chromium.wait_for_result("3,686")
    assert not blocked_process.is_running()
    # If each tab held a connection open, a seventh could not load.
    _, config = server.send_get_request("/config")
    assert b'"connect_heartbeat":false' in config


def test_every_control_is_keyboard_accessible(tab):
    tab.evaluate("scrollTo(0, 0)")
    tab.evaluate_all("#picture select", "element.focus()")
    for key in ("ArrowDown", "End", "ArrowDown"):
        tab.press_key(key)
    tab.wait_for_result(tab.get_text("#picture option:last-child"))
    assert tab.evaluate("scrollY") == 0

    controls = "#controls :is(select, input:not([type=file]), .reset-button)"
    is_unobscured = """element === (
        box => document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)
    )(element.getBoundingClientRect())"""
    for index in range(len(tab.get_bounding_boxes(controls))):
        assert tab.evaluate_all(controls, "element === document.activeElement")[index]
        assert tab.evaluate_all(":focus", "getComputedStyle(element).outlineStyle") == ["solid"]
        assert all(tab.evaluate_all(controls, is_unobscured))
        tab.press_key("Tab")


def test_phone_layout_shows_full_captions_and_image_above_each_slider(tab):
    width, height = PHONE_SIZE
    tab.resize_viewport(width, height)
    try:
        wait_until(lambda: tab.evaluate("document.documentElement.scrollWidth") <= width)
        before, after, error, scale = tab.get_bounding_boxes("figcaption > span")
        assert before.right < after.left < after.right < error.left < error.right < scale.left
        assert before.top == after.top
        has_no_overflow = "element.scrollWidth <= element.clientWidth"
        assert tab.evaluate_all("figure", has_no_overflow) == [True, True]
        for index in range(2):
            tab.evaluate(
                f"document.querySelectorAll('{SLIDER_SELECTOR}')[{index}].scrollIntoView()"
            )
            (image,) = tab.get_bounding_boxes(".wipe")
            slider = tab.get_bounding_boxes(SLIDER_SELECTOR)[index]
            assert 0 <= image.top < image.bottom < slider.top < slider.bottom < height
    finally:
        tab.resize_viewport(*DESKTOP_SIZE)


def test_upload_of_several_files_reports_each(tab, tmp_path):
    name = "Tom &amp; Jerry's.png"
    image_paths = [tmp_path / "one" / name, tmp_path / "two" / name]
    for path, width in zip(image_paths, (20, 30), strict=True):
        path.parent.mkdir()
        Image.new("L", (width, 10), 99).save(path)
    invalid_path = tmp_path / "essay.png"
    invalid_path.write_text("not an image")

    tab.upload_files(*image_paths, invalid_path)
    tab.wait_for_result(name)
    assert tab.evaluate_all("#picture option", "element.text")[-2:] == [name, f"{name} (2)"]
    assert tab.get_text("#picture option:checked") == name
    success_message, error_message = tab.evaluate_all("#upload-status p", "element.innerText")
    assert success_message == f"Added 2 photos to the Picture menu, and chose {name}."
    assert error_message.startswith("Cannot read essay.png: it is not an image")

    tab.evaluate_all("#picture select", "element.focus()")
    tab.press_key("ArrowDown")
    tab.wait_for_result(f"{name} (2)")
    tab.wait_for_command("-2-30x10.png")
    assert tab.get_text("#upload-status p") == ""


def test_invalid_settings_show_error_with_fix(chromium):
    # A superseded request may leave panels empty, and an empty panel has nothing to dim.
    chromium.set_controls(picture="camera", size=128)
    chromium.wait_for_all_panels()
    chromium.set_controls(operator="gaussian")
    expect(chromium.page.locator("#scores .error-message")).to_contain_text("choose the size 64")
    other_panels = [panel for panel in PANELS if panel != "scores"]
    wait_until(lambda: chromium.list_dimmed_panels() == other_panels)

    chromium.set_controls(operator="multilevel", sparsification=0.05)
    chromium.wait_for_result("128×128 for the demo; scores are against the sparsified picture")
    chromium.set_controls(sparsification=1.0)


def test_repeated_invalid_upload_shows_error_each_time(chromium, tmp_path):
    (tmp_path / "empty.jpg").touch()
    upload_status = chromium.page.locator("#upload-status")
    for solver in ("tv", "mbcs"):
        chromium.upload_files(tmp_path / "empty.jpg")
        expect(upload_status).to_contain_text("Cannot read empty.jpg: the file is empty")
        expect(upload_status).to_be_visible()
        chromium.set_controls(solver=solver)
        expect(upload_status).to_be_hidden()


def test_dropped_photos_are_oriented_downscaled_and_deleted(chromium, server, tmp_path):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = EXIF_ROTATE_90_CLOCKWISE
    photo = Image.fromarray((sample("coffee") * 255).astype(np.uint8))
    paths = [str(tmp_path / name) for name in ("my photo.jpg", "small.jpg")]
    photo.resize((3000, 2000)).save(paths[0], exif=exif)
    photo.save(paths[1])
    chromium.set_controls(size=128)
    expect(chromium.page.locator("#upload input[type=file]")).to_be_attached()

    devtools = chromium.page.context.new_cdp_session(chromium.page)
    drag_data = {"items": [], "files": paths, "dragOperationsMask": 1}
    # The files are dropped on the image, with no preceding dragOver there.
    for event_type, x in (("dragEnter", 5), ("dragOver", 5), ("drop", 500)):
        event = {"type": event_type, "x": x, "y": 200, "data": drag_data}
        devtools.send("Input.dispatchDragEvent", event)
    chromium.wait_for_result("my photo.jpg: reduced from 2000×3000 to 85×128 for the demo")
    assert chromium.get_text("#upload-status p").startswith("Added 2 photos")
    assert list(server.temp_directory.rglob("*.jpg")) == []


def test_server_listens_only_on_loopback(server):
    server_process = psutil.Process(server.process.pid)
    listening_addresses = [
        connection.laddr
        for process in (server_process, *server_process.children())
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    ]
    assert listening_addresses == [("127.0.0.1", server.port)]
    _, config = server.send_get_request("/config")
    assert b'"analytics_enabled":false' in config
    status_code, _ = server.send_get_request("/", headers={"Host": "another-name.test"})
    assert status_code == 400


def test_server_serves_no_files(server):
    (demo_directory,) = server.temp_directory.glob("csimage-demo-*")
    (demo_directory / "private.txt").write_text("private")
    directories = (server.working_directory, server.temp_directory, demo_directory)
    for path in ("private.txt", *(directory / "private.txt" for directory in directories)):
        for route in ("/gradio_api/file=", "/gradio_api/file/", "/static/", "/assets/"):
            status_code, _ = server.send_get_request(f"{route}{path}")
            assert status_code in (403, 404)


def test_port_in_use_prints_one_line_error(server):
    command = [*DEMO_COMMAND, "--port", str(server.port)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.splitlines()[1:] == [
        f"csimage: port {server.port} is in use or reserved; choose another, or omit --port"
    ]


def test_interrupt_during_runs_exits_cleanly(server, request):
    """This stops the shared server, so it must be the last test of the module."""
    blocked_processes = []
    if shutil.which("chromium"):
        second_tab = request.getfixturevalue("second_tab")
        blocked_processes.append(server.start_blocked_measurement(second_tab))
        tab = request.getfixturevalue("chromium_session").tab
        tab.set_controls(solver=SLOW_SOLVER, operator="uniform", size=512)
        expect(tab.page.locator("#scores .running")).to_contain_text("step")

    server.process.send_signal(signal.SIGINT)
    _, stderr = server.process.communicate(timeout=TIMEOUT_SECONDS)
    assert server.process.returncode == 0, stderr
    assert not any(process.is_running() for process in blocked_processes)
    assert [line for line in stderr.splitlines() if not line.startswith(("Start", "Compil"))] == []
    for directory in (server.working_directory, server.temp_directory):
        assert [path.name for path in directory.iterdir()] == ["private.txt"]
