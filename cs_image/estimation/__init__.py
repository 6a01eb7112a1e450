"""Estimates of the error and the noise from held-out measurements, without the original image.

This package imports no solver. Where an estimate needs a solve, the caller passes a function.
"""
