"""What a node keeps on disk for replication: its identity and its log."""
