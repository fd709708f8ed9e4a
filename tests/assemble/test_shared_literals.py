"""A literal that is tied to several shapes has one value in one text."""

import pytest
from toy import python_kernel

WRITES_ITS_SETTINGS = """
import json
TABLE = {"BLOCK": 1}  # tune S1,S2 BLOCK: 1, 2, 3
open(PLACE, "w").write(json.dumps(TABLE))
open(PLACE).read()
"""


@pytest.mark.slow
def test_no_shape_gets_a_value_that_was_measured_only_on_another(toy, fake):
    toy.add("v1", python_kernel(top=WRITES_ITS_SETTINGS.replace("PLACE", repr(str(toy.folder / "set.json")))))
    fastest = {"S1": 2, "S2": 3}
    fake.outcome = lambda job: 5.0 if job.candidate.config["BLOCK"] == fastest[job.shape.name] else 10.0
    toy.tune(shape="all")
    output = toy.folder / "out.py"
    result = toy.run("assemble", "--gpu", "Fake CPU", "--no-verify", "--output", str(output), "--json")
    for shape in result.json["shapes"].values():
        assert f'{{"BLOCK": {shape["config"]["BLOCK"]}}}' in output.read_text()
