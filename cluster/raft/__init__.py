"""Consensus and catching up, with no I/O: the log, the clock and the network are handed in."""
