"""Run the notebooks and save their outputs: `python notebooks/refresh.py [NOTEBOOK...]`."""

import sys
from base64 import b64decode
from pathlib import Path

import nbformat
from nbclient import NotebookClient

WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
CELL_TIMEOUT_SECONDS = 1800  # It only ends a hung kernel, and allows for a heavily loaded machine.
STARTUP_TIMEOUT_SECONDS = 300
NOTEBOOK_DIRECTORY = Path(__file__).parent
COVER_PATH = NOTEBOOK_DIRECTORY.parent / "docs/images/teaching.png"
"""The manual's copy of the first figure of the first notebook."""


def execute_notebook(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Run `notebook` in place, and strip whatever depends on the machine or on a running kernel."""
    client = NotebookClient(
        notebook,
        timeout=CELL_TIMEOUT_SECONDS,
        startup_timeout=STARTUP_TIMEOUT_SECONDS,
        record_timing=False,
        store_widget_state=False,
    )
    client.execute()
    notebook.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
    }
    for cell in notebook.cells:
        cell.metadata = {}
        # A slider's output also holds a static image, which is displayed once the widget is gone.
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET_MIME_TYPE, None)
    return notebook


def read_first_figure(path: Path) -> bytes:
    """Return the first PNG among the stored outputs of the notebook at `path`."""
    cells = nbformat.read(path, as_version=4).cells
    bundles = (output.get("data", {}) for cell in cells for output in cell.get("outputs", []))
    return b64decode(next(bundle["image/png"] for bundle in bundles if "image/png" in bundle))


def main() -> None:
    for path in sys.argv[1:] or sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")):
        nbformat.write(execute_notebook(nbformat.read(path, as_version=4)), path)
        print(f"refreshed {path}")
    COVER_PATH.write_bytes(read_first_figure(NOTEBOOK_DIRECTORY / "0-why-it-works.ipynb"))


if __name__ == "__main__":
    main()
