"""The little that a history needs of every variant, where thousands are too many to hold whole."""

from typing import NamedTuple

from harness.variants.constants import pattern_of
from harness.variants.header import Header, docstring_of, preamble_of
from harness.variants.variant import Variant


class Outline(NamedTuple):
    header: Header
    docstring: str
    preamble: str
    source_hash: str
    family: str  # as a variant's
    pattern: str  # shared by the files that differ only in constants
    size: int  # of its normalised source


class Outlines(NamedTuple):
    readable: dict[str, Outline]
    helpers: set[str]  # sound files that define no `custom_kernel`


def outline_of(variant: Variant) -> Outline:
    texts, code = (docstring_of(variant.source), preamble_of(variant.source)), variant.normalised
    return Outline(variant.header, *texts, variant.source_hash, variant.family, pattern_of(code), len(code))
