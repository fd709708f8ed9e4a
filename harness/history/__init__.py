"""Views of the results: what was tried, what came of it, and the report."""
