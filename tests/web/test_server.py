"""The environment in which the demo's server starts."""

import os

from cs_image.web import server


def test_gradio_starts_without_users_environment_variables(monkeypatch):
    user_environment = {
        "GRADIO_SHARE": "True",
        "GRADIO_VIBE_MODE": "1",
        "SYSTEM": "spaces",
        "no_proxy": "a",
    }
    monkeypatch.setattr(os, "environ", dict(user_environment))
    monkeypatch.setattr(server, "_find_free_port", lambda requested_port: 0)
    monkeypatch.setattr(server, "_launch_server", lambda *_: dict(os.environ))
    with server.serve_demo() as launch_environment:
        assert user_environment.items().isdisjoint(launch_environment.items())
        assert launch_environment["GRADIO_ANALYTICS_ENABLED"] == "False"
        assert os.environ["no_proxy"] == "a"
