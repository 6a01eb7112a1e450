import pytest

from cs_image.experiments.compare import outputs
from support.comparison import write_input_directory


@pytest.fixture
def input_directory(tmp_path, monkeypatch):
    """The directory in/ with two images, inside an otherwise empty working directory."""
    monkeypatch.chdir(tmp_path)
    return write_input_directory()


@pytest.fixture
def skip_outputs(monkeypatch):
    """Make `compare` write only its result cache, which saves the time of the plots."""
    monkeypatch.setattr(outputs, "save_outputs", lambda *_: None)
