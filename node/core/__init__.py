"""The part of a node that has the state: calls, long polls, timers and queries."""
