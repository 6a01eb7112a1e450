"""The unrolled reconstruction network: its definition and its weight files, without PyTorch."""
