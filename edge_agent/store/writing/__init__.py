"""From the log to the disk, and back after a restart or a mishap."""
