"""Access keys as plain data: their rights, the cluster's table of them, and how it may change."""
