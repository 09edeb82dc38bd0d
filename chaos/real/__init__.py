"""Faults done to real node processes, on loopback and without root."""
