// Stands in for a header that takes a minute to compile, and lets a kernel tell that it was included.
#define HEAVY_HEADER
