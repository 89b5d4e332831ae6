"""`retrain`: trains on the gateway's own history, and keeps the result only if it is better."""
