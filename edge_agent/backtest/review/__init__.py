"""What a gateway really did, scored from what it stored."""
