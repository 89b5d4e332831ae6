"""The demo: a simulated machine, an embedded broker and the real daemon, told as a story in the terminal."""
