"""Types, parameter checks, messages, blocks and threads: what every layer uses."""
