"""The least time that a shape can take on a device."""
