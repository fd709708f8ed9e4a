"""Private. One short function for each thing a user does."""
