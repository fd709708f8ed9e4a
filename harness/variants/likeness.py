"""Which earlier file each is most like. It stands in for the `Base` line that few people write."""

import re
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.disk_cache import Memo
from harness.records import digest
from harness.variants.registry import natural_order, short_names

LEAST_LIKENESS = 0.2
_CLOSE_LIKENESS = 0.5
MOST_COMPARED = 2_000  # of the files before it, since the work grows with the square
_SAME_MOMENT_S = 2.0  # a clone or a copy writes its files one after another, in no telling order
_FROM_NUMBER_ON = re.compile(r"(?:^[vV]?|[ _-][vV])[0-9].*")
_WORD = re.compile(r"\w+")
_RUN_OF_WORDS = 4
_ROWS_AT_ONCE = 200


class Likeness(NamedTuple):
    base: str
    share: float  # of all the phrases in the two files, those that are in both


def order_of_writing(times: Mapping[str, float], sizes: Mapping[str, int]) -> list[str]:
    """By time. Where times cannot tell, the shorter comes first, since a copy mostly adds code.

    A series such as `7_a` and `8_b`, or `gemm` and `gemm_v2`, keeps the order of its numbers regardless.
    """
    moments = moments_of(times)
    by_name = sorted(times, key=natural_order)
    series: dict[str, list[str]] = {}
    series_of = {
        name: name.rpartition(own)[0] + _FROM_NUMBER_ON.sub("", own)
        for name, own in short_names(times).items()
    }
    for name in reversed(by_name):
        series.setdefault(series_of[name], []).append(name)
    places = sorted(by_name, key=lambda name: (moments[name], sizes[name]))
    return [series[series_of[name]].pop() for name in places]


def moments_of(times: Mapping[str, float]) -> dict[str, int]:
    """Their ranks in time. Those that follow one another too closely to tell share a rank."""
    moments: dict[str, int] = {}
    moment, before = 0, 0.0
    for name in sorted(times, key=times.__getitem__):
        moment += times[name] - before > _SAME_MOMENT_S
        moments[name], before = moment, times[name]
    return moments


def infer_bases(
    hashes: Mapping[str, str], wanted: Collection[str], code_of: Callable[[str], str], memo: Memo
) -> dict[str, Likeness]:
    """`hashes` has each file's hash, the earliest first. An answer lasts while no earlier file changes."""
    names, keys, chain = list(hashes), {}, ""
    for place, name in enumerate(names):
        chain = digest(f"{chain} {name!a} {hashes[name]}")
        if name in wanted:
            keys[place] = chain
    if pending := [place for place, key in keys.items() if memo.get(key) is None]:
        for place, earlier, share in _most_alike(pending, lambda place: code_of(names[place])):
            memo.put(keys[place], [names[earlier], share])
    found = {names[place]: Likeness(*memo.get(key)) for place, key in keys.items()}
    memo.save()
    return {name: likeness for name, likeness in found.items() if likeness.share >= LEAST_LIKENESS}


def alike(code: str) -> Callable[[str], bool]:
    """A test of whether another file is so like this one that their constants mean the same."""
    own = _phrases(code)

    def test(other_code: str) -> bool:
        other = _phrases(other_code)
        both = len(np.intersect1d(own, other, assume_unique=True))
        return both >= _CLOSE_LIKENESS * (len(own) + len(other) - both)

    return test


def _most_alike(places: Sequence[int], code_of: Callable[[int], str]) -> Iterator[tuple[int, int, float]]:
    """Of equally alike files the first wins, since the others are more likely its copies too."""
    from scipy.sparse import csr_array  # it is slow to import, and most answers are remembered

    needed = np.zeros(places[-1] + 1, bool)
    for place in places:
        needed[max(place - MOST_COMPARED, 0) : place + 1] = True
    sets = [_phrases(code_of(place) if is_needed else "") for place, is_needed in enumerate(needed)]
    sizes = np.array([len(phrases) for phrases in sets])
    distinct, columns = np.unique(np.concatenate(sets), return_inverse=True)
    starts = np.concatenate([[0], sizes.cumsum()])
    matrix = csr_array((np.ones(len(columns), np.int32), columns, starts), (len(sets), len(distinct) + 1))
    for start in range(0, len(places), _ROWS_AT_ONCE):
        block = places[start : start + _ROWS_AT_ONCE]
        low = max(block[0] - MOST_COMPARED, 0)
        common = (matrix[low : block[-1] + 1] @ matrix[block].T).toarray().T
        for place, counts in zip(block, common, strict=True):
            first = max(place - MOST_COMPARED, 0)
            both = counts[first - low : place - low]
            shares = np.append(both / np.maximum(sizes[first:place] + sizes[place] - both, 1), 0.0)
            yield place, first + int(shares.argmax()), round(float(shares.max()), 4)


def _phrases(code: str) -> NDArray[np.uint64]:
    """Hashes of its short runs of words. A run that recurs counts each time, as tables repeat themselves."""
    words = np.array([zlib.crc32(word.encode()) for word in _WORD.findall(code)], np.uint64)
    runs = words
    for offset in range(1, _RUN_OF_WORDS):
        runs = runs[:-1] * np.uint64(0x9E3779B97F4A7C15) + words[offset:]
    runs = np.sort(runs)
    repeats = np.arange(len(runs)) - np.searchsorted(runs, runs)
    return np.asarray(runs * np.uint64(0xBF58476D1CE4E5B9) + repeats.astype(np.uint64))
