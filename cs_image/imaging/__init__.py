"""Image data: axes, color spaces, quality metrics, interpolation and sample images."""
