"""A reference may answer in a wider dtype than that of the buffer which its problem passes in."""

import pytest
from toy import REFERENCE, python_kernel

pytestmark = pytest.mark.slow

WIDER = REFERENCE.replace("2 * data[0] + data[1]", "(2 * data[0] + data[1]).double()").replace(
    "allclose(output,", "allclose(output.double(),"
)
WITH_BUFFER = WIDER.replace("y.clone().to(device)", "y.clone().to(device), torch.empty(n)")


@pytest.mark.parametrize(
    ("reference", "body", "status"),
    [
        (WITH_BUFFER, "return data[2].copy_(2 * x + y)", "ok"),
        (WITH_BUFFER, "return 2 * x + y", "ok"),
        (WITH_BUFFER, "return (2 * x + y).half()", "wrong"),
        (WIDER, "return 2 * x + y", "wrong"),
    ],
    ids=["the buffer", "its dtype", "a narrower one", "an input's dtype"],
)
def test_the_buffers_dtype_is_right_too(toy, reference, body, status):
    (toy.problem / "reference.py").write_text(reference)
    toy.add("kernel", python_kernel(body))
    [case] = toy.run("check", "kernel", "--shape", "T1", "--target", "cpu", "--json").json["cases"]
    assert (case["status"], "ref_kernel's is torch.float64" in case["message"]) == (status, status == "wrong")
