"""Private. Where candidates run."""
