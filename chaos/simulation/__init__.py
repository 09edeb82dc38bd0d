"""The product's own replica and queues, on a simulated clock, network and disk."""
