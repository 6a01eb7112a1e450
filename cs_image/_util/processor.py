"""The only CPU feature that changes how the kernels block their loops."""

from llvmlite import binding

HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))
"""With AVX-512 the registers hold 32 of the kernels' SIMD vectors. Without it they hold 8."""
