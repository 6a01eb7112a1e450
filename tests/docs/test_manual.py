"""The manual's examples run, its links resolve, and it mentions every option."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

import cs_image
from cs_image.catalog import OPERATORS, SOLVERS
from cs_image.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}

# The examples on the other pages start servers, or take minutes.
COMMAND_PAGES = ["README.md", "commands.md", "cameras.md", "teaching.md", "refiner.md"]
PYTHON_PAGES = [
    "README.md",
    "api.md",
    "architecture.md",
    "cameras.md",
    "demo.md",
    "fit.md",
    "pictures.md",
    "solvers.md",
    "teaching.md",
    "your-own.md",
]
# On these pages, the Python examples create the files that the commands read.
TASK_PAGES = ["missing-pixels.md", "mri.md", "bands.md", "error-map.md", "adaptive.md"]


@pytest.fixture
def sample_images(csimage):
    """Copy the sample images to the working directory, where they are in a clone."""
    shutil.copytree(ROOT / "sample_images", "sample_images")


def extract_code_blocks(page, language):
    text = PAGES[page].read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run_python_examples(page):
    code_blocks = extract_code_blocks(page, "python")
    assert code_blocks
    exec("\n".join(code_blocks), {"__name__": __name__})


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def find_undocumented_names(names, text):
    """Return the names that `text` does not contain as whole words."""
    return [name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", text)]


def list_long_options():
    options = []
    for command in get_command(app).commands.values():
        for parameter in command.params:
            spellings = parameter.secondary_opts or parameter.opts
            if spellings[0].startswith("--"):
                options.append(spellings[0])
    return options


@pytest.mark.slow
@pytest.mark.usefixtures("sample_images")
@pytest.mark.parametrize("page", COMMAND_PAGES + TASK_PAGES)
def test_command_examples_run(csimage, page):
    if page in TASK_PAGES:
        run_python_examples(page)
    script = "".join(extract_code_blocks(page, "sh"))
    command_lines = re.findall(r"(?:^|\.venv/bin/)csimage (.*)", script, re.MULTILINE)
    assert command_lines
    for command_line in command_lines:
        result = csimage(*shlex.split(command_line, comments=True))
        assert result.exit_code == 0, (command_line, result.stderr)


@pytest.mark.slow
@pytest.mark.usefixtures("sample_images")
@pytest.mark.parametrize("page", PYTHON_PAGES)
def test_python_examples_run(page):
    run_python_examples(page)


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8"))
    for relative_path, anchor in links:
        target = PAGES[page].parent / (relative_path or page)
        assert target.exists(), relative_path
        if anchor:
            assert anchor in list_anchors(target)


def test_longer_option_does_not_document_its_prefix():
    text = "`--column-major` and `--flip both`"
    assert find_undocumented_names(["--column", "--flip"], text) == ["--column"]


def test_manual_mentions_every_option_method_and_export():
    manual = "".join(path.read_text("utf-8") for path in PAGES.values())
    methods = [f"`{name}`" for name in (*SOLVERS, *OPERATORS)]
    names = [*list_long_options(), *methods, *cs_image.__all__]
    assert find_undocumented_names(names, manual) == []
