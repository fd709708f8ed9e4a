"""One machine's part of a cluster: perhaps the scheduler, and a worker for each card."""

import asyncio
import contextlib
import pickle
import platform
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace

from distributed import Scheduler

from harness.errors import UserError
from harness.machine import child_command, default_jobs, every_device, pick, require_workers
from harness.targets.cluster.connection import configure_dask, connect, security
from harness.targets.cluster.endpoint import LOOPBACK, Cluster, Endpoint
from harness.targets.cluster.plugin import CardPlugin, machine_cache
from harness.targets.cluster.worker import Post

_RESTART_PAUSE_S = 1.0


def serve(
    here: Endpoint,
    join: Endpoint | None,
    target: str | None,
    devices: Sequence[str],
    jobs: int | None,
    name: str | None,
    ready: Callable[[Cluster], None],
    note: Callable[[str], None],
) -> None:
    """Until SIGINT or SIGTERM: a scheduler unless there is one to `join`, and workers if there is a `target`.

    `jobs` is for each device, and `name` is this machine's. `ready` is told once every worker has joined.
    """
    if join and not target:
        raise UserError("--join with --no-workers leaves nothing to start")
    if join and here.is_loopback and not join.is_loopback:
        raise UserError(
            f"the scheduler must reach these workers; pass --host with an address that {join} can"
        )
    cards = []
    if target:
        require_workers()
        chosen = pick(every_device(target, machine_cache()), devices)
        cards = [CardPlugin(name or platform.node(), device) for device in chosen]
    slots = jobs or max(default_jobs() // max(len(cards), 1), 1)

    async def run() -> None:
        stop, joined = asyncio.Event(), {card: asyncio.Event() for card in cards}
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with contextlib.nullcontext(join) if join else _scheduler(here) as scheduler:

            async def announce() -> None:
                for event in joined.values():
                    await event.wait()
                ready(Cluster(str(scheduler), [{"card": it.label, "device": it.device.name} for it in cards]))
                await stop.wait()

            staff = (_staff(Post(scheduler, here.host, card, slots), joined[card], note) for card in cards)
            tasks = map(asyncio.create_task, [announce(), stop.wait(), *staff])
            done, running = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
            await asyncio.gather(*done)

    configure_dask()
    if join:
        connect(join).close()  # a wrong address is refused now; workers would try it for ever
    asyncio.run(run())


@contextlib.asynccontextmanager
async def _scheduler(here: Endpoint) -> AsyncIterator[Endpoint]:
    scheduler = Scheduler(
        host=here.host,
        port=here.port,
        protocol=here.protocol,
        security=security(here),
        dashboard=False,
        dashboard_address=f"{LOOPBACK}:0",
    )
    scheduler.http_server.stop()  # Dask opens it even without a dashboard
    try:
        await scheduler
    except RuntimeError as error:
        reason = getattr(error.__cause__, "strerror", None) or error
        raise UserError(f"cannot listen at {here}: {reason}; choose another --port or --host") from None
    try:
        yield replace(here, port=scheduler.port)
    finally:
        await scheduler.close()


async def _staff(post: Post, joined: asyncio.Event, note: Callable[[str], None]) -> None:
    """Replaces a worker that dies, or that loses its scheduler."""
    while True:
        process = await asyncio.create_subprocess_exec(
            *child_command("harness.targets.cluster.worker"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,  # Ctrl-C reaches this process alone, which then stops the rest
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps(post))
            if complaint := (await process.stdout.readline()).decode().strip():
                if not joined.is_set():
                    raise UserError(f"the worker on {post.card.label} cannot start: {complaint}")
            elif not process.stdout.at_eof():
                joined.set()
                await process.wait()
                note(f"the worker on {post.card.label} ended; starting another")
            elif not joined.is_set():
                raise UserError(f"the worker on {post.card.label} died as it started")
        finally:
            process.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                process.kill()  # its supervisors clean up after it
            await process.wait()
        await asyncio.sleep(_RESTART_PAUSE_S)
