"""One lean client for each protocol that the benchmark speaks."""
