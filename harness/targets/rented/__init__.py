"""Targets on a machine that is reached through one pipe: over ssh, or in a container of Modal's."""
