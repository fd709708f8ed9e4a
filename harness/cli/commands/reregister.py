"""`harness reregister`."""

from functools import partial

from harness.cli.commands import register

add_arguments = register.add_arguments
run = partial(register.run, is_reset=True)
