"""The sets of `planted_faults.py`."""
