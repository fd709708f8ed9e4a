"""Using a second core when a large registry is not in the cache, as after a clone or an upgrade."""

import pickle
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from harness.targets.machine import child_command, default_jobs
from harness.variants.registry import Registry

_FEWEST_TO_SHARE = 200  # fewer are parsed by the time another Python has started
_SAMPLED = 10


@contextmanager
def parsing_ahead(registry: Registry) -> Iterator[subprocess.Popen[bytes] | None]:
    """During the block, a helper caches variants from the last to the first.

    The block reads from the first to the last, so the two meet. It never waits for the helper, and parses
    whatever that has not reached, so a helper that is slow, fails or cannot start changes no answer.
    """
    helper = None
    with ExitStack() as stack:
        if _is_worth_sharing(registry):
            with suppress(OSError):
                helper = stack.enter_context(_start_helper(registry))
                stack.callback(helper.kill)
        yield helper


def _is_worth_sharing(registry: Registry) -> bool:
    paths = list(registry.paths.items())
    if not registry.cache or len(paths) < _FEWEST_TO_SHARE or default_jobs() < 2:
        return False
    sample = paths[:: max(1, len(paths) // _SAMPLED)]  # checking every entry would slow the usual case
    absent = sum(not registry.cache.holds(name, path) for name, path in sample)
    return absent * len(paths) >= _FEWEST_TO_SHARE * len(sample)


def _start_helper(registry: Registry) -> subprocess.Popen[bytes]:
    with tempfile.TemporaryFile() as work:  # a pipe would block until the helper had started
        pickle.dump((registry.cache, list(reversed(registry.paths.items()))), work)
        work.seek(0)
        command, quiet = child_command("harness.variants.prefill"), subprocess.DEVNULL
        return subprocess.Popen(command, stdin=work, stdout=quiet, stderr=quiet)
