"""The Python client. It speaks only HTTP, and imports nothing of the server."""
