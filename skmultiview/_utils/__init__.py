"""Kernels, threads, argument checks and types, which every other folder may use."""
