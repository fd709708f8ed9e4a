"""One machine's part of a cluster: perhaps the scheduler, and a worker for each card."""

import asyncio
import contextlib
import pickle
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace

from distributed import Scheduler

from harness.errors import UserError
from harness.machine import child_command
from harness.targets.cluster.connection import configure_dask, connect, security
from harness.targets.cluster.endpoint import LOOPBACK, Endpoint
from harness.targets.cluster.plugin import CardPlugin
from harness.targets.cluster.worker import Post

_RESTART_PAUSE_S = 1.0


def run_node(
    here: Endpoint,
    join: Endpoint | None,
    cards: Sequence[CardPlugin],
    slots: int,
    ready: Callable[[Endpoint], None],
    note: Callable[[str], None],
) -> None:
    """Until SIGINT or SIGTERM. `ready` gets the scheduler's address once every worker has joined it."""

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with contextlib.nullcontext(join) if join else _scheduler(here) as scheduler:
            posts = {asyncio.Event(): Post(scheduler, here.host, card, slots) for card in cards}

            async def announce() -> None:
                for joined in posts:
                    await joined.wait()
                ready(scheduler)
                await stop.wait()

            jobs = [announce(), stop.wait(), *(_staff(post, joined, note) for joined, post in posts.items())]
            done, running = await asyncio.wait(map(asyncio.create_task, jobs), return_when="FIRST_COMPLETED")
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
            await asyncio.gather(*done)

    configure_dask()
    if join:
        connect(join).close()  # a wrong address is refused now; workers would try it for ever
    asyncio.run(serve())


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
