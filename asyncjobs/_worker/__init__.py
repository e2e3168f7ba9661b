"""The worker: one loop a file."""
