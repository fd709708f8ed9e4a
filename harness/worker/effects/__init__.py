"""Hearing what a variant reads, writes and changes while it runs."""
