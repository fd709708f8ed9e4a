"""Reducing a trace of torch's profiler to one call: what ran, when, and where the host waited."""

import math
import re
from collections.abc import Sequence
from typing import Any

Event = dict[str, Any]

MARK = "harness: call"
_ON_THE_GPU = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "copy"}
_DRIVER = ("cuda_runtime", "cuda_driver")  # ROCm's calls are filed under the same names
_WAITS = re.compile(r"(?:Synchronize|Memcpy(?:DtoH|WithStream)?|Free)(?:_\w+)?$")


def typical_call(events: Sequence[Event], on_gpu: bool) -> dict[str, Any]:
    """The marked call of median length. The first is left out, since the profiler warms up in it."""
    spans = sorted(
        (event for event in events if event.get("ph") == "X"), key=lambda event: (event["ts"], -event["dur"])
    )
    marks = [span for span in spans if span["name"] == MARK and span.get("cat") == "user_annotation"]
    calls = [(_on_gpu if on_gpu else _on_cpu)(spans, mark) for mark in marks[1:]]
    calls.sort(key=lambda call: call["length_us"])
    return calls[len(calls) // 2] if calls else {"steps": [], "waits": [], "length_us": 0.0}


def _on_gpu(spans: Sequence[Event], mark: Event) -> dict[str, Any]:
    driver = [span for span in spans if span.get("cat") in _DRIVER]
    # The driver numbers its calls in order, even those that the trace leaves out, and each kernel bears
    # the number of the call that launched it.
    first = max((_number(call) for call in driver if call["ts"] < mark["ts"]), default=-math.inf)
    last = min((_number(call) for call in driver if call["ts"] > _end(mark)), default=math.inf)
    work = [span for span in spans if span.get("cat") in _ON_THE_GPU]
    own = [step for step in work if first < _number(step) < last]
    flush_end = max((_end(step) for step in work if _number(step) <= first), default=mark["ts"])
    start = min([max(flush_end, mark["ts"]), *(step["ts"] for step in own)])
    operators, waits = _outermost_operators(spans, mark), []
    for call in driver:
        if _is_within(call, mark) and _WAITS.search(call["name"]):
            caller = next((operator["name"] for operator in operators if _is_within(call, operator)), "")
            waits.append({"call": call["name"], "operator": caller})
    steps = [_step(step, _ON_THE_GPU[step["cat"]], start) for step in own]
    return {"steps": steps, "waits": waits, "length_us": max(map(_end, own), default=start) - start}


def _on_cpu(spans: Sequence[Event], mark: Event) -> dict[str, Any]:
    steps = [_step(span, "operator", mark["ts"]) for span in _outermost_operators(spans, mark)]
    return {"steps": steps, "waits": [], "length_us": mark["dur"]}


def _outermost_operators(spans: Sequence[Event], mark: Event) -> list[Event]:
    found: list[Event] = []
    for span in spans:
        is_operator = span.get("cat") == "cpu_op" and _is_within(span, mark)
        if is_operator and not (found and _is_within(span, found[-1])):
            found.append(span)
    return found


def _step(event: Event, kind: str, start: float) -> dict[str, Any]:
    args = event.get("args", {})
    return {
        # Torch's export gives a capital to this one name, which is a common one in Triton.
        "name": "kernel" if event["name"] == "Kernel" else event["name"],
        "kind": kind,
        "start_us": round(event["ts"] - start, 3),
        "duration_us": event["dur"],
        "grid": args.get("grid"),
        "block": args.get("block"),
        "registers": args.get("registers per thread"),
        "shared_bytes": args.get("shared memory"),
    }


def _number(event: Event) -> float:
    return float(event.get("args", {}).get("correlation", 0))


def _end(event: Event) -> float:
    return float(event["ts"] + event["dur"])


def _is_within(event: Event, outer: Event) -> bool:
    return bool(outer["ts"] <= event["ts"] < _end(outer))
