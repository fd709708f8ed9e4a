"""A history that a test writes row by row."""

from fake_target import DEVICE, with_knobs
from toy import Toy

from harness.records import canonical_json

HOSTILE = "=cmd() [/bold] <script>alert(1)</script>"


class Past:
    """Every variant has the one knob `A`."""

    def __init__(self, toy: Toy) -> None:
        self.toy, self.ledger = toy, toy.project().ledger

    def write(self, name: str, header: str = "") -> None:
        """Starts a new run too. The name goes into the code, so that no two variants share a hash."""
        self.toy.add(name, with_knobs(f"{header}\nNAME = {name!r}", A="1..9"))
        self.ledger = self.toy.project().ledger

    def add(self, name, outcome, shape=0, A=1, stage="confirm", **columns) -> None:
        """`outcome` is a latency in µs, or a failure's status."""
        case, variant = self.ledger.problem.shapes[shape], self.ledger.registry.find(name)
        timed = not isinstance(outcome, str)
        row = self.ledger.new_row(case)._replace(
            variant=name,
            config=canonical_json({"A": A}),
            code=variant.code(case, {"A": A}),
            device=DEVICE.name,
            stage=stage,
            protocol=f"{stage}/fake",
            status="ok" if timed else outcome,
            latency_us=outcome if timed else None,
            samples_us=(outcome,) if timed else (),
            extra=canonical_json({"source": self.ledger.store.keep_source(variant.source)}),
        )
        self.ledger.add([row._replace(**columns)])
