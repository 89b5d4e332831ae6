"""Where readings come from: one module a protocol, each a `Source`."""
