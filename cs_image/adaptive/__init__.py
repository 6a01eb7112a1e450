"""Adaptive sampling: the selection of later measurements from earlier ones."""
