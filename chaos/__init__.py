"""Tools that put a cluster to the test."""
