"""File input and output for images, readings, patterns and measurements."""
