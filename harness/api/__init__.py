"""The public `Session`, and for each command the data that `--json` prints."""
