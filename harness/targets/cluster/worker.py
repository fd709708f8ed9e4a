"""The process of one Dask worker.

It reads its `Post` from stdin, and ends when that closes. It writes one line, which is empty once
it has joined the scheduler, or else says why it cannot.
"""

import asyncio
import os
import pickle
import sys
import threading
from dataclasses import dataclass

from distributed import Worker

from harness.targets.cluster.connection import configure_dask, security
from harness.targets.cluster.endpoint import LOOPBACK, Endpoint
from harness.targets.cluster.plugin import CardPlugin


@dataclass(frozen=True)
class Post:
    scheduler: Endpoint
    host: str  # where the scheduler reaches this worker
    card: CardPlugin
    slots: int


async def _work(post: Post) -> None:
    configure_dask()
    try:
        worker = await Worker(
            str(post.scheduler),
            host=post.host,
            protocol=post.scheduler.protocol,
            security=security(post.scheduler),
            nthreads=post.slots,
            plugins=(post.card,),
            memory_limit=0,  # kernels run in other processes, under a limit of their own
            dashboard=False,
            dashboard_address=f"{LOOPBACK}:0",
        )
    except Exception as error:
        print(error.__cause__ or error, flush=True)
        return
    worker.http_server.stop()  # Dask opens it even without a dashboard
    print(flush=True)
    await worker.finished()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    own_post = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    asyncio.new_event_loop().run_until_complete(_work(own_post))
    os._exit(0)  # without waiting for the trials under way, whose results have nowhere to go
