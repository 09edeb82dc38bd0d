"""Checkpoints of the queue state, and the payloads, in SQLite."""
