"""A file for each language that compiles without the card. Its entry in `harness.languages` names it."""
