"""The actions that AWS does not have, for the console, the commands and `apply`."""
