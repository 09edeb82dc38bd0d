"""Tools that work on files, with no running node: backups, restore, recovery and salvage."""
