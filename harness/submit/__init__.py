"""The checks before an upload, sending it, and where things stand."""
