"""What a job can do with a candidate: check, screen, confirm or profile it, or find a floor."""
