"""Private. KernelBot's names, directives and log formats."""
