"""Loading a problem folder."""
