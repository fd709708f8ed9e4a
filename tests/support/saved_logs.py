"""Popcorn's output for the toy problem, in each form that people have saved."""

import json
from typing import Any

SPECS = ("seed: 3; n: 1024", "seed: 4; n: 4096")
TESTS = "✅ seed: 1; n: 512\n✅ seed: 2; n: 1001"
SYSTEM = "\nRunning on:\n* GPU: `AMD Instinct MI355X`\n* CPU: `EPYC`\n* Torch: `2.9.1`\n\n"


def rows(first: str = "10.2", second: str = "41.0") -> str:
    return "\n".join(
        f"{spec}\n ⏱ {mean} ± 0.01 µs\n ⚡ 1990 ns 🐌 2.10 ms\n"
        for spec, mean in zip(SPECS, (first, second), strict=True)
    )


def section(heading: str, body: str) -> str:
    return f"\n\n## {heading}:\n```\n{body}```"


def report(body: str, status: str = "✅ Benchmarking successful") -> str:
    return f"**MI355X on GitHub ✅ success**\n> ✅ Workflow completed\n> {status}\n{SYSTEM}{body}"


def secret_report(status: str = "✅ Leaderboard run successful") -> str:
    return f"**MI355X on GitHub (secret) ✅ success**\n> {status}\n"


def as_popcorn_saves(value: list[Any], indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":"))
    return text[1:-1].replace("\\n", "\n")


def ranked_report(secret: str = "✅ Leaderboard run successful") -> str:
    body = section("✅ Passed 2/2 tests", TESTS) + section("Benchmarks", rows())
    return as_popcorn_saves(
        [report(body + section("Ranked Benchmark", rows("15.6", "50.1"))), secret_report(secret)]
    )


def receipt(
    score: object = 2.5e-05, secret: bool | None = True, mode: str = "leaderboard", **fields: Any
) -> str:
    run = {"mode": mode, "runner": "MI355X", "start_time": "2026-06-20T10:00:00Z"}
    runs = [{**run, "secret": False, "score": score, "passed": True}]
    if secret is not None:
        runs.append({**run, "secret": True, "score": None, "passed": secret})
    head = {"submission_id": 77, "leaderboard": "toy", "file_name": "submission.py", "done": True}
    return json.dumps({**head, **fields, "runs": runs}, indent=2)


def log(first: str = "10240.0") -> dict[str, str]:
    """The second shape comes first, so that matching by position would be caught."""
    result = {"benchmark-count": "2", "check": "pass"}
    for index, (spec, mean) in enumerate(((SPECS[1], "40960.0"), (SPECS[0], first))):
        figures = {"spec": spec, "mean": mean, "err": "12.5", "best": "10040.0", "worst": "50640.0"}
        result |= {f"benchmark.{index}.{name}": value for name, value in figures.items()}
    return result


def raw_result(mode: str = "benchmark", first: str = "10240.0") -> dict[str, Any]:
    run = {"success": True, "passed": True, "stdout": "a\nb \\n c", "exit_code": 0, "result": log(first)}
    evaluation = {"start": "2025-04-20T10:00:00", "compilation": None, "run": run}
    return {"success": True, "system": {"gpu": "AMD Instinct MI355X"}, "runs": {mode: evaluation}}


FORMS = {
    "report.txt": ranked_report(),
    "receipt.txt": f"Geomean score (public) on MI355X: 0.000025 s\n\n{receipt()}",
    "rows_and_receipt.txt": f"{rows()}\n{receipt(None, None, 'benchmark', job={'status': 'succeeded'})}",
    "raw.json": as_popcorn_saves([raw_result()], indent=2),
    "diary.md": f"# Diary\n\nFirst try:\n```\n{rows()}```\n\n## Ranked\n\n{rows('15.6', '50.1')}",
    "captures.jsonl": json.dumps({"gpu": "MI355X", "stdout": f"\x1b[32mdone\x1b[0m\r\n{rows()}"}) + "\n",
}
