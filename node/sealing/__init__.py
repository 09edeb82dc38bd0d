"""How messages are encrypted, and the keys for it. Both the front and the core use it."""
