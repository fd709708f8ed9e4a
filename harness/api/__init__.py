"""The public `Session`, with a method for each command."""
