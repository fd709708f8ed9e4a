"""`harness cluster`."""

import sys
from argparse import ArgumentParser, Namespace

from harness.api.cluster import ClusterOptions, serve
from harness.cli.arguments import add_devices_argument, add_tls_argument, at_least
from harness.cli.output import Output
from harness.records import Device
from harness.targets.cluster.endpoint import DEFAULT_PORT, LOOPBACK
from harness.targets.table import LOCAL_TARGETS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", choices=LOCAL_TARGETS, default="auto", help="auto is the GPUs, else the CPU")
    add_devices_argument(parser)
    add("--jobs", type=at_least(1), metavar="N", help="candidates that each worker builds at once")
    add("--host", default=LOOPBACK, metavar="IP", help=f"where to listen; any but {LOOPBACK} needs --tls")
    add("--port", type=at_least(0), default=DEFAULT_PORT, metavar="N", help="the scheduler's; 0 picks one")
    add("--join", metavar="ADDRESS", help="add workers to this scheduler, and start none")
    add("--no-workers", action="store_true", help="start only the scheduler")
    add("--name", metavar="NAME", help="of this machine in the results; default: its host name")
    add_tls_argument(parser)


def run(args: Namespace, output: Output) -> int:
    def ready(scheduler: str, cards: dict[str, Device]) -> None:
        if output.as_json:
            workers = [{"card": name, "device": device.name} for name, device in cards.items()]
            output.json({"scheduler": scheduler, "workers": workers})
        else:
            if cards:
                output.table(("worker", "device"), [(name, device.name) for name, device in cards.items()])
            key = " --tls FILE" if args.tls else ""
            output.line(
                f"Ready for `harness tune --target cluster --scheduler {scheduler}{key}`", "bold green"
            )
        sys.stdout.flush()

    offer = ClusterOptions(
        target=args.target,
        devices=args.devices,
        jobs=args.jobs,
        host=args.host,
        port=args.port,
        join=args.join,
        tls=args.tls,
        name=args.name,
        workers=not args.no_workers,
    )
    serve(offer, ready, output.note)
    return 0
