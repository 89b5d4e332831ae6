"""Model folders, run on preallocated buffers."""
