"""`harness try` with real workers: the line of a failure, watching a file, and OpenEvolve."""

import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from toy import REPOSITORY, cpp_kernel, finish, python_kernel

from harness.variants.source_map import SourceMap

pytestmark = pytest.mark.slow


@pytest.mark.usefixtures("one_fork_server")
@pytest.mark.parametrize(
    ("text", "status", "sign"),
    [
        (cpp_kernel("out[i] = 2 * x[i] + misspelt;"), "compile_error", "misspelt"),
        (python_kernel("z = x\nz = z.view(3, -1)\nz = x\nz = z.view(3, -1)"), "runtime_error", "view"),
    ],
    ids=["c++", "python"],
)
def test_a_failure_names_its_own_line(toy, text, status, sign):
    path = toy.add("kernel", text)
    result = toy.run("try", str(path), "--target", "cpu", "--jobs", "1", "--json")
    failure = result.json["failure"]
    line = next(number for number, one in enumerate(text.split("\n"), 1) if sign in one)
    assert (result.status, failure["status"], failure["file"], failure["line"]) == (
        1,
        status,
        str(path),
        line,
    )


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ('cuda.cu(7): error: identifier "z" is undefined\n    float a = z;\n              ^\n', 2),
        ("CompilationError: at 3:8:\n// top\n  float a = z;\n        ^\nNameError('z is not defined')", 2),
        ("cuda.cu(9): error: expected a ;\n    twice();\n    ^\n", None),
        ("3 elements differ", None),
    ],
    ids=["nvcc", "triton", "ambiguous", "no place"],
)
def test_the_line_is_found_in_a_file_that_is_inlined(toy, message, line):
    (source := toy.variants / "kernel.cu").write_text("// top\n  float a = z;\n  twice();\n  twice();\n")
    top = 'from pathlib import Path\nSOURCE = Path(__file__).with_suffix(".cu").read_text()'
    toy.add("kernel", python_kernel(top=top))
    variant = toy.project().variant("kernel")
    assert SourceMap.of(variant.text, [variant]).culprit(message) == (line and (source, line))


def test_watching_tries_each_save_and_outlives_a_broken_one(toy):
    helper = toy.add("_factor", "FACTOR = 3\n")
    path = toy.add("kernel", python_kernel("return FACTOR * x + y", top="from _factor import FACTOR"))
    process = toy.start("try", "kernel", "--watch", "--target", "cpu", "--jobs", "1", "--json")
    answers = map(json.loads, process.stdout)
    try:
        assert next(answers)["failure"]["status"] == "wrong"
        helper.write_text("FACTOR = 2  # tune: 2, two\n")
        assert next(answers)["line"] == 1
        helper.write_text("FACTOR = 2\n")
        assert next(answers)["shapes"]["S2"]["kept"]
        (draft := path.with_name(".draft")).write_text(f"# saved by renaming\n{path.read_text()}")
        draft.replace(path)
        assert next(answers)["shapes"]["S2"]["verdict"] == "same"
    finally:
        process.send_signal(signal.SIGINT)
        assert finish(process).status == 130


class ScriptedModel(BaseHTTPRequestHandler):
    """Answers each request for a chat completion with the server's next program."""

    def do_POST(self):
        self.server.prompts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        message = {"role": "assistant", "content": f"```python\n{next(self.server.programs)}```"}
        body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_openevolve_runs_five_generations(toy):
    pytest.importorskip("openevolve")

    def waiting(milliseconds, factor=2):
        return python_kernel(f"time.sleep({milliseconds / 1000})\nreturn {factor} * x + y")

    server = HTTPServer(("127.0.0.1", 0), ScriptedModel)
    programs = [waiting(0, factor=3), "def kernel(): ...\n", waiting(0), waiting(20), waiting(21)]
    server.programs, server.prompts = iter(programs), []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    model = {"api_base": f"http://127.0.0.1:{server.server_port}/v1", "api_key": "none", "retries": 0}
    settings = {
        "llm": {**model, "models": [{"name": "scripted"}]},
        "diff_based_evolution": False,
        "checkpoint_interval": 5,
        "database": {"num_islands": 1},
        "evaluator": {"cascade_evaluation": False, "max_retries": 0},
    }
    files = {
        "first.py": waiting(3),
        "evaluator.py": 'import harness\nevaluate = harness.evaluator(".", target="cpu", jobs=1)\n',
        "settings.yml": json.dumps(settings),
    }
    for name, text in files.items():
        (toy.root / name).write_text(text)
    command = [sys.executable, "-m", "openevolve.cli", "first.py", "evaluator.py", "-c", "settings.yml"]
    done = subprocess.run(
        [*command, "--iterations", "5", "--output", "out"],
        cwd=toy.root,
        env={**os.environ, **toy.env, "PYTHONPATH": str(REPOSITORY)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    server.shutdown()
    server.server_close()
    assert (done.returncode, len(server.prompts)) == (0, 5), done.stderr
    assert (toy.root / "out/best/best_program.py").read_text().strip() == waiting(0).strip()
    stored = [json.loads(path.read_text()) for path in toy.root.glob("out/checkpoints/*/programs/*.json")]
    failures = " ".join(one["artifacts_json"] for one in stored if not one["metrics"]["combined_score"])
    assert "wrong on S2" in failures
    assert "defines no `custom_kernel" in failures
