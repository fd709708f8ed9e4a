"""Checks that time nothing for the record: of one variant, of this machine, and of every variant on it."""
