"""What each command does to the state. `machine.py` lists them."""
