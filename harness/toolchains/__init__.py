"""Compiling without the card, and the gfx950 emulator."""
