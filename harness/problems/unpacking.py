"""How a kernel unpacks its input, which tells that it was written for another problem without running it."""

import re
from pathlib import Path

from harness.records import Problem
from harness.source.text import PythonText, skeleton

# In a skeleton: `a, b, c = data`, directly in the function's body.
_UNPACKING = r"(?m)^def {}\((\w++).*+\n(?:\t.*+\n)*?\t\(?(\w++(?:,\w++)++),?\)?=\1$"


def inputs_of(module: PythonText, function: str = "custom_kernel") -> list[str]:
    """The names that it gives them, in lower case. Empty if it reads its argument in another way."""
    found = re.search(_UNPACKING.format(function), skeleton(module))
    return found[2].lower().split(",") if found else []


def inputs_given(problem: Problem) -> list[str]:
    return inputs_of(PythonText(problem.files.get("reference.py", ""), Path("reference.py")), "ref_kernel")
