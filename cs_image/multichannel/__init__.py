"""Analysis of the correlation between an image's channels, so that they can be solved jointly."""
