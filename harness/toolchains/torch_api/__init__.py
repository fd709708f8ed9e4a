"""A light stand-in for torch's C++ API, which compiles in a second and forwards to torch in Python."""
