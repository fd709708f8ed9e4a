"""Compiling on a variant's behalf: `load_inline`, the compiler cache, and the JIT compilers' hooks."""
