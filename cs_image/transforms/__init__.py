"""Orthonormal transforms of a plane: wavelets, the tiled DCT and the lapped DCT."""
