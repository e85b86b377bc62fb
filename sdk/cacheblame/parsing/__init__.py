"""Turns recorded calls into snapshots. The parts that differ by provider are in `providers`."""
