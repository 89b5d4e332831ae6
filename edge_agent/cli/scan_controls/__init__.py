"""`edge-agent scan --mtconnect` and `--opcua`."""
