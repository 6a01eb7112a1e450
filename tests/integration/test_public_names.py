"""The names that `cs_image` exports."""

import cs_image


def test_every_export_loads_and_has_docstring():
    undocumented = [name for name in cs_image.__all__ if not getattr(cs_image, name).__doc__]
    assert undocumented == []
