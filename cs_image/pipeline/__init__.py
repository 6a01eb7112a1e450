"""From an image to its measurements, and back."""
