"""The garbage collector's setting, for processes that read a whole history or registry."""

import gc

_OBJECTS_PER_COLLECTION = 200_000  # Python's 700 would have it walk all that was read again and again


def collect_rarely() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
