"""Finding the knobs of a file that has no marks, and writing a marked copy of it."""
