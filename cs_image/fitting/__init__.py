"""Fit probability distributions to the wavelet coefficients of an image."""
