"""The table of targets, from which `--target` chooses. One on another machine needs only a `_transport`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from harness.errors import UserError
from harness.machine import local_devices, require_workers
from harness.project import Project
from harness.records import CLUSTER, ELSEWHERE, MODAL, RENTAL_S, SSH, Limits
from harness.targets.cluster.endpoint import Endpoint, require_dask
from harness.targets.emulated import EMULATE, emulated_device
from harness.targets.host import Transport
from harness.targets.pool import Pool
from harness.targets.remote_host import Opening
from harness.targets.rented.protocol import Pipe
from harness.targets.target import Target
from harness.toolchains.gfx950.build import Builder
from harness.toolchains.gfx950.toolchain import find_clang

Note = Callable[[str], None]
JUDGE = "kernelbot"  # it takes whole uploads and not jobs, so `harness.remote` drives it, and not this table
LOCAL_TARGETS = ("auto", "cpu", "cuda", "rocm")
TIMING_TARGETS = (*LOCAL_TARGETS, *ELSEWHERE)
TARGETS = (*LOCAL_TARGETS, EMULATE, *ELSEWHERE)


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


@contextmanager
def open_target(project: Project, options: TargetOptions, note: Note = lambda _: None) -> Iterator[Target]:
    if options.target == JUDGE:
        choices = ", ".join(TARGETS)
        raise UserError(f"only `tune` and `compare --run` use the target {JUDGE}; choose from: {choices}")
    with ExitStack() as stack:
        if options.target in ELSEWHERE:
            yield _elsewhere(project, options, note, stack)
        else:
            yield _here(project, options, stack)


def _elsewhere(project: Project, options: TargetOptions, note: Note, stack: ExitStack) -> Target:
    modules = {name for variant in project.registry.variants() for name in variant.requirements.modules}
    opening = Opening(project.problem, options.limits, options.devices, options.jobs, tuple(sorted(modules)))
    transport = _transport(options, opening, note, stack)
    pool = stack.enter_context(closing(Pool(options.target, transport, note, options.jobs, opening.modules)))
    project.index.look_elsewhere(pool.fingerprints)
    return pool


def _transport(options: TargetOptions, opening: Opening, note: Note, stack: ExitStack) -> Transport:
    if options.scheduler:
        scheduler = Endpoint.to_reach(options.scheduler, options.tls)
        require_dask()
        from harness.targets.cluster.link import SchedulerLink

        dask = stack.enter_context(closing(SchedulerLink(scheduler, opening, note)))
        dask.await_workers()
        return dask
    from harness.targets.rented import link, modal_rental, ssh

    connect: Callable[[], Pipe] = partial(ssh.SshPipe, options.host or "", options.python)
    if options.target == MODAL:
        opening = replace(opening, jobs=(cores := options.jobs or modal_rental.CORES))
        rental = modal_rental.rental(options.gpu or "", cores, options.rental_s, options.confirm, note)
        connect = stack.enter_context(rental)
    name = options.host or "Modal's container"
    return stack.enter_context(closing(link.PipeTransport(name, connect, opening, note)))


def _here(project: Project, options: TargetOptions, stack: ExitStack) -> Target:
    require_workers()
    from harness.targets import local, processes  # they import modules that only Linux has

    cache, hide_gpus = project.workspace.cache(), options.target in ("cpu", EMULATE)
    # It imports torch while the devices are looked for, which does too.
    server = stack.enter_context(closing(processes.ForkServer(hide_gpus, cache if options.standby else None)))
    if options.target == EMULATE:
        devices = [emulated_device(options.gpu, project.problem)]
        if options.gpu is None:  # the emulator itself was asked for, so it is an error to lack it
            # The workers would build it only after importing torch.
            Builder(find_clang(), cache).runtime()
    else:
        devices = local_devices(options.target, cache, options.devices)
    host = local.LocalHost(project.problem, devices, cache, options.limits, options.jobs, server)
    target = Pool(devices[0].kind, host)
    # Workers that are still waiting to be forked end with the server.
    for step in (target.join, server.close, target.close):
        stack.callback(step)
    return target
