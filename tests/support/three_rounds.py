"""Gives every search a shorter stopping rule. A process that a test starts reads this file too."""

from dataclasses import replace
from functools import partial
from unittest import mock

from harness.search import stopping, tuning


def three_rounds_a_search():
    rule = replace(stopping.TUNE, most_rounds=3, most_noisy_rounds=3)
    return mock.patch.object(tuning, "Search", partial(tuning.Search, stopping=rule))
