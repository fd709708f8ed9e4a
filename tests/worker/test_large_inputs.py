"""Inputs so large that the card cannot hold one for every worker."""

import fcntl
import json
import os
from pathlib import Path

import pytest
import torch
from toy import REFERENCE, python_kernel

from harness.memory import says_memory_ran_out
from harness.records import Device, Limits, digest
from harness.worker.process.device_lock import open_lock
from harness.worker.process.lease import DeviceLease
from harness.worker.process.messages import Setup
from harness.worker.timing.backend import within_its_share
from harness.worker.verify.redzones import RedZones

GIB = 2**30
SPELLINGS = [
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 512.00 MiB",
    "torch.AcceleratorError: CUDA error: out of memory",
    "RuntimeError: Triton Error [CUDA]: out of memory",
    "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
    "RuntimeError: cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`",
    "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    "RuntimeError: cuCtxCreate failed: CUDA_ERROR_OUT_OF_MEMORY",
    "RuntimeError: cudaErrorMemoryAllocation",
    "RuntimeError: hipErrorOutOfMemory",
    "RuntimeError: rocblas_status_memory_error",
    "the process died of SIGABRT (Aborted)\nAborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES",
    "OSError: [Errno 12] Cannot allocate memory",
]
OWN_FAULTS = [
    "OutOfResources: out of resource: shared memory, Required: 262144, Hardware limit: 232448",
    "torch.AcceleratorError: CUDA error: an illegal memory access was encountered",
    "RuntimeError: CUDA error: too many resources requested for launch",
    "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasGemmEx(handle)`",
]


@pytest.mark.parametrize("message", [*SPELLINGS, *OWN_FAULTS])
def test_a_lack_of_memory_is_known_in_each_librarys_words(message):
    assert says_memory_ran_out(message) == (message in SPELLINGS)


@pytest.mark.gpu
def test_warming_up_stops_at_its_share_and_the_trial_then_has_the_whole_card():
    torch.cuda.empty_cache()
    hundredth, made = torch.cuda.mem_get_info()[1] // 100, []
    with within_its_share(workers=0.5 / (0.035 + torch.cuda.memory_reserved() / (100 * hundredth))):
        for _ in range(10):
            made.append(torch.empty(hundredth, dtype=torch.uint8, device="cuda"))
    assert len(made) == 3
    torch.empty(5 * hundredth, dtype=torch.uint8, device="cuda")


@pytest.mark.gpu
def test_cudnn_chooses_no_algorithm_while_memory_is_short():
    def uses_cudnn():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
            torch.conv2d(torch.ones(1, 8, 32, 32, device="cuda"), torch.ones(8, 8, 3, 3, device="cuda"))
        return any("cudnn" in event.name for event in trace.events())

    seen = []
    with within_its_share(workers=1):
        seen.append(uses_cudnn())
        raise torch.OutOfMemoryError
    assert [*seen, uses_cudnn()] == [False, True]


@pytest.mark.parametrize(("held", "free", "lets_go"), [(4, 50, True), (4, 30, False), (1, 30, True)])
def test_a_worker_that_compiles_keeps_the_card_unless_others_fit(toy, monkeypatch, held, free, lets_go):
    monkeypatch.setenv("HARNESS_LOCKS", toy.env["HARNESS_LOCKS"])
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free * GIB, 80 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: held * GIB)
    setup = Setup(None, Device("cuda", "card", "sm_90", "uuid", {}), Path(), Limits(), workers=20)
    lease = DeviceLease(setup, lambda _: None)
    with lease.using_device("screening"), lease.building():
        try:
            fcntl.flock(other := open_lock(f"{digest('uuid')}.lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)
            was_free = True
        except BlockingIOError:
            was_free = False
        os.close(other)
    assert was_free == lets_go


def test_a_tensor_that_fills_much_of_the_card_is_not_made_again_between_red_zones(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0, 4000))
    zones = RedZones("cpu")
    zones._most_bytes = RedZones("cuda")._most_bytes
    with zones.watching():
        made = [torch.zeros(size, dtype=torch.uint8) for size in (1000, 1001)]
    assert [tensor.untyped_storage().resizable() for tensor in made] == [False, True]


# A lock stands for all of the memory. The first to have it keeps it until a second has been refused.
# It writes no file, since trials that do run one at a time.
HUNGRY = """
import fcntl, os, time
BLOCK = 1  # tune: 1..4
try:
    fcntl.flock(os.open({memory!r}, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    os.access({refused!r}, os.F_OK) or os.mkfifo({refused!r})
    raise ValueError("no workspace") from RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")
while BLOCK > 1 and not os.access({refused!r}, os.F_OK):  # the first trial runs alone
    time.sleep(0.02)
"""


@pytest.mark.slow
@pytest.mark.usefixtures("three_rounds")
def test_a_trial_that_lost_its_memory_to_another_runs_again_alone(toy):
    (memory := toy.folder / "memory").touch()
    toy.add("hungry", python_kernel(top=HUNGRY.format(memory=str(memory), refused=f"{memory}.refused")))
    result = toy.tune("--jobs", "2", "--build-timeout", "30s", "--json")
    assert set(toy.rows().status) == {"ok"}, list(toy.rows().message)
    shape = result.json["shapes"]["S1"]
    assert (shape["trials"], shape["exhausted"]) == (4, True)
    crowds = [json.loads(extra).get("out_of_memory_among") for extra in toy.rows(stage="screen").extra]
    assert crowds[-1] is None and 2 in crowds  # by then, the shape had one worker


@pytest.mark.slow
@pytest.mark.parametrize("function", ["generate_input(n, seed)", "ref_kernel(data)", "(data, output)"])
def test_the_problems_own_lack_of_memory_is_no_wrong_answer_and_ends_no_run(toy, function):
    failing = f"{function}:\n    raise RuntimeError('CUDA error: out of memory')\n"
    (toy.problem / "reference.py").write_text(REFERENCE.replace(f"{function}:\n", failing))
    toy.add("plain", python_kernel())
    assert toy.tune().status == 1
    (row,) = toy.rows(variant="plain").itertuples()
    assert (row.status, row.message) == ("runtime_error", "RuntimeError: CUDA error: out of memory")


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.usefixtures("three_rounds")
def test_workspaces_that_fill_the_card_together_all_get_their_turn(toy):
    top = """
        import time, torch
        BLOCK = 1  # tune: 1..4
        WORKSPACE = torch.empty(int(0.4 * torch.cuda.mem_get_info()[1]), dtype=torch.uint8, device="cuda")
        time.sleep(1)
    """
    toy.add("hungry", python_kernel(top=top))
    assert toy.tune("--jobs", "4", target="cuda").status == 0
    assert list(toy.rows(stage="screen").status) == ["ok"] * 4
    assert set(toy.rows().status) == {"ok"} and toy.rows().extra.str.contains("out_of_memory_among").any()
