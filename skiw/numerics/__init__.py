"""Arrays in, arrays out: kernels and solvers, written once for NumPy and CuPy."""
