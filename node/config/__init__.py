"""What an operator sets: flags and the config file, declared queues and certificates."""
