"""What an operator sets: flags and the config file, access keys and certificates."""
