"""The registry: headers, knobs and rendering. It reads files and never runs them."""
