"""`harness cluster`."""

import sys
from argparse import Namespace

from harness.cli.arguments import Parser, add_devices_argument, add_tls_argument, at_least
from harness.cli.output import Output
from harness.targets.cluster.endpoint import DEFAULT_PORT, LOOPBACK, Cluster, Endpoint, require_dask
from harness.targets.table import LOCAL_TARGETS


def add_arguments(parser: Parser) -> None:
    add = parser.add
    add("--target", "auto is the GPUs, else the CPU", choices=LOCAL_TARGETS, default="auto")
    add_devices_argument(parser)
    add("--jobs N", "candidates that each worker builds at once", type=at_least(1))
    add("--host IP", f"where to listen; any but {LOOPBACK} needs --tls", default=LOOPBACK)
    add("--port N", "the scheduler's; 0 picks one", type=at_least(0), default=DEFAULT_PORT)
    add("--join ADDRESS", "add workers to this scheduler, and start none")
    add("--no-workers", "start only the scheduler")
    add("--name NAME", "of this machine in the results; default: its host name")
    add_tls_argument(parser)


def run(args: Namespace, output: Output) -> int:
    def ready(cluster: Cluster) -> None:
        output.result(cluster, _show)
        sys.stdout.flush()

    here = Endpoint.to_listen(args.host, args.port, args.tls)
    join = Endpoint.to_reach(args.join, args.tls) if args.join else None
    target = None if args.no_workers else args.target
    require_dask()
    from harness.targets.cluster.node import serve

    serve(here, join, target, args.devices, args.jobs, args.name, ready, output.note)
    return 0


def _show(output: Output, cluster: Cluster) -> None:
    if cluster.workers:
        output.table(("worker", "device"), [(worker["card"], worker["device"]) for worker in cluster.workers])
    command = f"harness tune --target cluster --scheduler {cluster.scheduler}"
    output.line(f"Ready for `{command}{' --tls FILE' if output.args.tls else ''}`", "bold green")
