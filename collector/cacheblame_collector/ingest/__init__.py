"""Takes in what senders post, and commits it before it answers."""
