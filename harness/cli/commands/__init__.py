"""One module for each command, with `add_arguments`, and either `run` or only `show`."""
