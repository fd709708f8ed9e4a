"""A checker that wants a GPU library's last bit, on a machine without that GPU."""

import shutil

import pytest
from toy import REPOSITORY

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("product", "where", "status"),
    [
        ("a @ b", ("--target", "cpu"), "ok"),
        ("a @ b", ("--gpu", "L4"), "ok"),
        ("a.bfloat16() @ b.bfloat16()", ("--target", "cpu"), "wrong"),
    ],
)
def test_matmul_allows_another_order_of_sums_but_no_narrower_type(toy, product, where, status):
    shutil.copytree(REPOSITORY / "configs" / "matmul_v2", toy.root / "configs" / "matmul_v2")
    path = toy.folder / "mine.py"
    path.write_text(f"def custom_kernel(data):\n    a, b, c = data\n    return c.copy_({product})\n")
    result = toy.run("check", str(path), "--problem", "matmul_v2", "--shape", "T3", *where, "--json")
    assert [case["status"] for case in result.json["cases"]] == [status]
