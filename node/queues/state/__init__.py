"""The replicated state in memory: queues, their messages, topics, and the indexes over them."""
