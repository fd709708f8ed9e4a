"""Taking in folders of variants, and saved popcorn output."""
