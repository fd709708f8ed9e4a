"""Dask's settings for every process of ours, and a client made with them."""

import logging

import dask
from distributed import Client, Security

from harness.errors import UserError
from harness.targets.cluster.endpoint import Endpoint

CONNECT_S = 10.0
SILENCE_S = 60.0  # after which a worker or the scheduler is taken for lost


def configure_dask() -> None:
    # They print tracebacks when a connection drops. We say what went wrong, in our own words.
    for name in ("distributed", "distributed.client", "tornado.application", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    dask.config.set(
        {
            "distributed.scheduler.http.routes": [],
            "distributed.worker.http.routes": [],
            "distributed.scheduler.worker-ttl": f"{SILENCE_S} s",
            # Polling a GPU or sampling stacks would disturb the timings.
            "distributed.diagnostics.nvml": False,
            "distributed.worker.profile.enabled": False,
        }
    )


def security(endpoint: Endpoint) -> Security:
    """Both ends of every connection must prove that they hold the key."""
    if endpoint.tls is None:
        return Security(require_encryption=False)
    certificates = {f"tls_{role}_cert": str(endpoint.tls) for role in ("client", "scheduler", "worker")}
    return Security(require_encryption=True, tls_ca_file=str(endpoint.tls), **certificates)


def connect(scheduler: Endpoint) -> Client:
    configure_dask()
    try:
        # Results come by way of the scheduler, so one tunnelled port is enough.
        return Client(
            str(scheduler),
            timeout=CONNECT_S,
            security=security(scheduler),
            direct_to_workers=False,
            set_as_default=False,
        )
    except Exception as error:  # what answers at a wrong port can make Dask raise anything
        remedy = "check that `harness cluster` is running there, with the same --tls file if it has one"
        raise UserError(f"cannot reach a scheduler at {scheduler} ({error!s:.120}); {remedy}") from None
