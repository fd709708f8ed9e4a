"""The store. It alone builds rows, ranks them and decides whether a difference is real."""
