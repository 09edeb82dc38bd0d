"""The HTTP front: two wire protocols that decode to the same commands, and who may send them."""
