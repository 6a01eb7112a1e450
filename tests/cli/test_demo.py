"""``csimage demo``, without starting a server."""

import sys


def test_missing_gradio_names_install_command(csimage, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    csimage("demo").assert_input_error('pip install ".[demo]"')
