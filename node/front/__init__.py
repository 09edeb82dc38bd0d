"""Turns HTTP requests into asks of the core, and back. It never reads the state."""
