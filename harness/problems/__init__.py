"""Reading each form of problem into the one `Problem`."""
