"""Measurement operators: linear maps from a signal to a flat array of measurements."""
