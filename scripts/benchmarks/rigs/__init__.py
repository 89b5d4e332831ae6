"""What the benchmarks share: emulated devices, measured processes, and the rivals that we are compared with."""
