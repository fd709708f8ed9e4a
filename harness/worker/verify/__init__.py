"""Calling a kernel so that a wrong answer shows. A new check on an output goes in `verifier.py`."""
