"""Everything that needs PyTorch. No other package of cs_image imports it."""
