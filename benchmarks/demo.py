"""The latency of the demo page after a change of its settings, measured in a browser.

Needs Chromium on PATH, and the extra `test`.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from statistics import median

from playwright.sync_api import sync_playwright

# Moves the ratio slider, and returns the seconds until the first image, the first iterate and the
# result are decoded and painted. With `interruptsRun`, an earlier change is still being solved.
MEASURE_LATENCY_SCRIPT = """async ([ratio, interruptsRun]) => {
  const TIMEOUT_MS = 60000;
  const query = (selector) => document.querySelector(selector);
  const slider = query("input[type=range]");
  const previousPlot = query("#convergence img").src;

  function waitForPaint() {
    return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  }
  async function waitUntil(condition) {
    const deadline = performance.now() + TIMEOUT_MS;
    while (!condition()) {
      if (performance.now() > deadline) throw new Error(`no update within ${TIMEOUT_MS} ms`);
      await waitForPaint();
    }
    await query(".wipe img + img").decode().catch(() => {});
    await waitForPaint();
    return performance.now();
  }
  async function moveSlider(value) {
    const startTime = performance.now();
    const previousRun = window.newestRequest;
    slider.value = value;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    await waitUntil(() => query("#pictures [data-run]").dataset.run > previousRun);
    return startTime;
  }

  if (interruptsRun) await moveSlider(0.6);
  const startTime = await moveSlider(ratio);
  const times = [performance.now()];
  times.push(await waitUntil(() => query("#scores [data-step]").dataset.step > 0));
  times.push(await waitUntil(() => query("#scores .done")));
  await waitUntil(() => query("#convergence img").src != previousPlot);
  return times.map((time) => (time - startTime) / 1000);
}"""

# The image, the solver, and whether each change interrupts another run.
CASES = [
    ("camera", "lowrank", False),
    ("camera", "mbcs", False),
    ("camera", "fista", False),
    ("astronaut", "lowrank", False),
    ("astronaut", "lowrank", True),
]


def measure_latencies(page, image_name, solver, interrupts_run, change_count):
    """Return "median (maximum)" of the seconds to each of the three events."""
    page.select_option("#picture select", json.dumps(image_name))
    page.select_option("#solver select", json.dumps(solver))
    page.locator("#scores .done", has_text=f"{solver}:").filter(has_text=image_name).wait_for()
    page.evaluate(MEASURE_LATENCY_SCRIPT, [0.19, False])  # Warm up.
    ratios = [round(0.2 + 0.01 * index, 2) for index in range(change_count)]
    samples = [page.evaluate(MEASURE_LATENCY_SCRIPT, [ratio, interrupts_run]) for ratio in ratios]
    return [f"{median(seconds):.2f} ({max(seconds):.2f})" for seconds in zip(*samples, strict=True)]


def print_latency_table(page, change_count):
    print(f"Seconds after moving the ratio slider, at 256×256: median (worst) of {change_count}.")
    print("\n| Picture | Solver | First picture | First iterate | Result |")
    print("|---|---|--:|--:|--:|")
    for image_name, solver, interrupts_run in CASES:
        cells = measure_latencies(page, image_name, solver, interrupts_run, change_count)
        label = f"{solver}, during another run" if interrupts_run else solver
        print(f"| {' | '.join([image_name, label, *cells])} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=11, choices=range(1, 31), metavar="N")
    arguments = parser.parse_args()
    chromium_path = shutil.which("chromium")
    if chromium_path is None:
        sys.exit("chromium is not on PATH; install it")

    command = [sys.executable, "-c", "from cs_image.cli.app import main; main()"]
    server = subprocess.Popen([*command, "demo", "--no-browser"], stdout=subprocess.PIPE, text=True)
    try:
        url = re.findall(r"http\S+", server.stdout.readline())[0]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium_path)
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.goto(url)
            page.wait_for_selector("#histogram img")
            print_latency_table(page, arguments.changes)
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
