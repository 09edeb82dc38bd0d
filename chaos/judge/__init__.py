"""Records what the clients saw, and says whether the promise held."""
