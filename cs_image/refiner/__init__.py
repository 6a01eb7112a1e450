"""A small trained network that refines the reconstruction of the low-rank denoiser."""
