"""Opening the target that a command asks for, and recording what comes back from it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.machine import default_jobs, local_devices, require_workers
from harness.project import Project
from harness.records import CLUSTER, Limits
from harness.targets.cluster.endpoint import Endpoint, require_dask
from harness.targets.emulated import EMULATE, emulated_device, prepare
from harness.targets.target import Target

LOCAL_TARGETS = ("auto", "cpu", "cuda", "rocm")


@dataclass(frozen=True)
class TargetOptions:
    target: str = "auto"
    jobs: int | None = None
    limits: Limits = field(default_factory=Limits)
    devices: tuple[str, ...] = ()  # by index or name; none means all
    scheduler: str | None = None
    tls: Path | None = None

    def __post_init__(self) -> None:
        if self.target == CLUSTER and not self.scheduler:
            raise UserError("--target cluster needs --scheduler ADDRESS, which `harness cluster` prints")
        if self.target != CLUSTER and (self.scheduler or self.tls):
            raise UserError("--scheduler and --tls are for a cluster; add --target cluster")
        if self.devices and self.target not in (*LOCAL_TARGETS, CLUSTER):
            raise UserError(f"--target {self.target} has no --devices to pick from")


def open_target(
    project: Project, where: TargetOptions, note: Callable[[str], None] = lambda _: None
) -> AbstractContextManager[Target]:
    return _open_cluster(project, where, note) if where.target == CLUSTER else _open_local(project, where)


@contextmanager
def _open_cluster(project: Project, where: TargetOptions, note: Callable[[str], None]) -> Iterator[Target]:
    scheduler = Endpoint.to_reach(where.scheduler or "", where.tls)
    require_dask()
    from harness.targets.cluster.link import SchedulerLink
    from harness.targets.cluster.target import ClusterTarget

    modules = {name for variant in project.registry.variants() for name in variant.requirements.modules}
    with (
        closing(SchedulerLink(scheduler, sorted(modules))) as link,
        closing(
            ClusterTarget(link, project.problem, where.limits, where.devices, where.jobs, note)
        ) as target,
    ):
        project.index.look_at_cluster(target.fingerprints)
        yield target


@contextmanager
def _open_local(project: Project, where: TargetOptions) -> Iterator[Target]:
    require_workers()
    from harness.targets import local, processes  # they import modules that only Linux has

    cache = project.workspace.cache()
    with ExitStack() as stack:
        # It imports torch while the devices are looked for, which does too.
        server = stack.enter_context(
            closing(processes.ForkServer(hide_gpus=where.target in ("cpu", EMULATE)))
        )
        if where.target == EMULATE:
            devices = [emulated_device()]
            prepare(cache)
        else:
            devices = local_devices(where.target, cache, where.devices)
        jobs = where.jobs or max(default_jobs(on_gpu=devices[0].uuid != "cpu"), len(devices))
        target = local.LocalTarget(project.problem, devices, cache, where.limits, jobs, server)
        # Workers that are still waiting to be forked end with the server.
        for step in (target.join, server.close, target.close):
            stack.callback(step)
        yield target
