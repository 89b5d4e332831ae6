"""How records and the ledger lie on the disk."""
