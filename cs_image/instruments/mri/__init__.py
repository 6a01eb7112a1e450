"""Cartesian MRI: image recovery from undersampled k-space."""
