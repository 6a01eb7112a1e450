"""Image denoisers for plug-and-play solvers: callables ``(image, sigma) -> image``."""
