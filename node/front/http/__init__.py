"""Connections, requests and responses, within limits on time and memory."""
