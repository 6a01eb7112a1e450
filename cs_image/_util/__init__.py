"""Internal utilities: array conversion, memory, threads and JSON."""
