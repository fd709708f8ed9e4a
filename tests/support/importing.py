"""Importing a submission as the judge does: from a file."""

import importlib.util
import sys
import tempfile
from pathlib import Path


def kernel_of(source):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "sent.py")).write_text(source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location("sent", path)
        sys.modules["sent"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module.custom_kernel
