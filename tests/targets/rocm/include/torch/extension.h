// Stands in for a header that takes a minute to compile.
