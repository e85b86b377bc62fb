"""`cacheblame run`: starts a program so that its model calls are recorded, and takes them in while it runs."""
