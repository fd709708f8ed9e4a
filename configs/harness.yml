# The problem that commands work on without --problem.
problem: amd-mxfp4-mm
