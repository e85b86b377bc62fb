"""The snapshot and its parts, which every source is read into."""
