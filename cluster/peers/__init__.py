"""How nodes find, trust and talk to each other."""
