"""Starts nodes and gives them work: for tests, fault runs and the benchmark."""
