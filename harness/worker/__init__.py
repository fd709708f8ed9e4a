"""What runs in a child process: build, verify, time. The only package that imports torch."""
