"""What the hook notes about a model call on the application's own thread: its bytes, its tags and its origin."""
