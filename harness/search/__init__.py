"""The search loop, and the one race, for which tune, try and compare only choose entrants."""
