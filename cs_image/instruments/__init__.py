"""Image recovery from real instruments: single-pixel cameras, MRI and missing pixels.

Each instrument converts its raw data to `Measurements`, calls `run_recovery`, and returns the
result with its own report attached.
"""
