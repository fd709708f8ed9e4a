"""KernelBot's API, its rules for submissions, and its log formats."""
