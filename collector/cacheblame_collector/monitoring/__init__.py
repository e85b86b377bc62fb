"""What the collector reports about itself."""
