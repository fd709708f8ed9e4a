"""The table of targets, from which `--target` chooses. A new target is one entry in `TARGETS`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness.errors import UserError
from harness.machine import local_devices, require_workers
from harness.project import Project
from harness.records import CLUSTER, MODAL, RENTAL_S, SSH, Limits
from harness.targets.cluster.endpoint import Endpoint, require_dask
from harness.targets.emulated import EMULATE, emulated_device, prepare
from harness.targets.host import Transport
from harness.targets.pool import Pool
from harness.targets.remote_host import Opening
from harness.targets.target import Target

Note = Callable[[str], None]
JUDGE = "kernelbot"  # it takes whole uploads and not jobs, so `harness.remote` drives it, and not this table


@dataclass(frozen=True)
class TargetOptions:
    target: str = "auto"
    jobs: int | None = None
    limits: Limits = field(default_factory=Limits)
    devices: tuple[str, ...] = ()  # by index or name; none means all
    scheduler: str | None = None
    tls: Path | None = None
    gpu: str | None = None  # KernelBot's name for the one to rent, or that the emulated target stands for
    host: str | None = None
    python: str | None = None  # on the host
    rental_s: float = RENTAL_S
    confirm: Callable[[str], bool] = lambda _: False  # asked before anything is rented
    standby: bool = False  # leave a process with torch imported, for the next command

    def __post_init__(self) -> None:
        if self.target not in (*TARGETS, JUDGE):
            raise UserError(f"there is no target {self.target!r}; choose from: {', '.join(TARGETS)}, {JUDGE}")
        if self.target == CLUSTER and not self.scheduler:
            raise UserError("--target cluster needs --scheduler ADDRESS, which `harness cluster` prints")
        if self.target != CLUSTER and (self.scheduler or self.tls):
            raise UserError("--scheduler and --tls are for a cluster; add --target cluster")
        if (self.target == SSH) != bool(self.host) or (self.python and not self.host):
            raise UserError("--target ssh and --host H go together, and --python is for that host")
        if self.target == MODAL and not self.gpu:
            raise UserError("--target modal needs --gpu G, such as H100")
        if self.devices and self.target not in TIMING_TARGETS:
            raise UserError(f"--target {self.target} has no --devices to pick from")


def open_target(
    project: Project, options: TargetOptions, note: Note = lambda _: None
) -> AbstractContextManager[Target]:
    if options.target == JUDGE:
        raise UserError(
            f"only `tune` and `compare --run` use the target {JUDGE}; choose from: {', '.join(TARGETS)}"
        )
    return TARGETS[options.target].open(project, options, note)


@contextmanager
def _open_elsewhere(
    transport_to: Callable[[TargetOptions, Opening, Note], AbstractContextManager[Transport]],
    project: Project,
    options: TargetOptions,
    note: Note,
) -> Iterator[Target]:
    modules = {name for variant in project.registry.variants() for name in variant.requirements.modules}
    opening = Opening(project.problem, options.limits, options.devices, options.jobs, tuple(sorted(modules)))
    with (
        transport_to(options, opening, note) as transport,
        closing(Pool(options.target, transport, note, options.jobs, opening.modules)) as pool,
    ):
        project.index.look_elsewhere(pool.fingerprints)
        yield pool


@contextmanager
def _dask(options: TargetOptions, opening: Opening, note: Note) -> Iterator[Transport]:
    scheduler = Endpoint.to_reach(options.scheduler or "", options.tls)
    require_dask()
    from harness.targets.cluster.link import SchedulerLink

    with closing(SchedulerLink(scheduler, opening, note)) as link:
        link.await_workers()
        yield link


def _ssh(options: TargetOptions, opening: Opening, note: Note) -> AbstractContextManager[Transport]:
    from harness.targets.rented import link, ssh

    host = options.host or ""
    return closing(link.PipeTransport(host, partial(ssh.SshPipe, host, options.python), opening, note))


@contextmanager
def _modal(options: TargetOptions, opening: Opening, note: Note) -> Iterator[Transport]:
    from harness.targets.rented import link, modal_rental

    cores = options.jobs or modal_rental.CORES
    with (
        modal_rental.rental(options.gpu or "", cores, options.rental_s, options.confirm, note) as connect,
        closing(link.PipeTransport("Modal's container", connect, replace(opening, jobs=cores), note)) as pipe,
    ):
        yield pipe


@contextmanager
def _open_local(project: Project, options: TargetOptions, note: Note) -> Iterator[Target]:
    require_workers()
    from harness.targets import local, processes  # they import modules that only Linux has

    cache = project.workspace.cache()
    with ExitStack() as stack:
        # It imports torch while the devices are looked for, which does too.
        hide_gpus = options.target in ("cpu", EMULATE)
        server = processes.ForkServer(hide_gpus, cache if options.standby else None)
        stack.enter_context(closing(server))
        if options.target == EMULATE:
            devices = [emulated_device(options.gpu, project.problem)]
            if options.gpu is None:  # the emulator itself was asked for, so it is an error to lack it
                prepare(cache)
        else:
            devices = local_devices(options.target, cache, options.devices)
        host = local.LocalHost(project.problem, devices, cache, options.limits, options.jobs, server)
        target = Pool(devices[0].kind, host)
        # Workers that are still waiting to be forked end with the server.
        for step in (target.join, server.close, target.close):
            stack.callback(step)
        yield target


class TargetKind(NamedTuple):
    open: Callable[[Project, TargetOptions, Note], AbstractContextManager[Target]]
    is_here: bool = True  # its jobs run on this machine
    can_time: bool = True


TARGETS = {
    **dict.fromkeys(("auto", "cpu", "cuda", "rocm"), TargetKind(_open_local)),
    EMULATE: TargetKind(_open_local, can_time=False),
    CLUSTER: TargetKind(partial(_open_elsewhere, _dask), is_here=False),
    SSH: TargetKind(partial(_open_elsewhere, _ssh), is_here=False),
    MODAL: TargetKind(partial(_open_elsewhere, _modal), is_here=False),
}
TIMING_TARGETS = tuple(name for name, kind in TARGETS.items() if kind.can_time)
LOCAL_TARGETS = tuple(name for name in TIMING_TARGETS if TARGETS[name].is_here)
