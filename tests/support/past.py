"""A history that a test writes row by row."""

from fake_target import DEVICE, with_knobs
from toy import Toy

from harness.records import canonical_json

HOSTILE = "=cmd() [/bold] <script>alert(1)</script>"


class Past:
    """Every variant has the one knob `A`."""

    def __init__(self, toy: Toy) -> None:
        self.toy, self.index = toy, toy.project().index

    def write(self, name: str, header: str = "") -> None:
        """Starts a new run too. The name goes into the code, so that no two variants share a hash."""
        self.toy.add(name, with_knobs(f"{header}\nNAME = {name!r}", A="1..9"))
        self.index = self.toy.project().index

    def add(self, name, outcome, shape=0, A=1, stage="confirm", **columns) -> None:
        """`outcome` is a latency in µs, or a failure's status."""
        case, variant = self.index.problem.shapes[shape], self.index.registry.find(name)
        timed = not isinstance(outcome, str)
        row = self.index.new_row(case)._replace(
            variant=name,
            config=canonical_json({"A": A}),
            code=variant.code(case, {"A": A}),
            device=DEVICE.name,
            stage=stage,
            protocol=f"{stage}/fake",
            status="ok" if timed else outcome,
            latency_us=outcome if timed else None,
            samples_us=(outcome,) if timed else (),
            extra=canonical_json({"source": self.index.store.keep_source(variant.source)}),
        )
        self.index.add([row._replace(**columns)])
