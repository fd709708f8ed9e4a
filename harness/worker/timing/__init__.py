"""Clocks and flushes, as the problem's judge has them."""
