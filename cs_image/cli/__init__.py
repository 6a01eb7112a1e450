"""The ``csimage`` command line. No other package prints or exits.

The modules that `app` imports load no numerical library at module level, so that ``--help`` and
shell completion are instant. Commands import what they need when they run.
"""
