"""What operators see: status, metrics, logs and the console."""
