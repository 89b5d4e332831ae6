"""The running process: tasks, signals, reload and systemd."""
