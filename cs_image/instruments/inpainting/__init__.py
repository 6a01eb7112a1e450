"""Inpainting of images with missing pixels."""
