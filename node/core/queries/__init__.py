"""Answers that only read this node's copy of the state."""
