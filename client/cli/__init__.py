"""The commands that only speak HTTP."""
