"""Python and C as text: tokens, edits, scopes and expressions. It knows nothing of variants."""
