"""Private. Loading a problem folder."""
