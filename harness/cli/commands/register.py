"""`harness register` and `reregister`."""

import contextlib
import os
import sys
import webbrowser
from argparse import Namespace

from harness.cli.arguments import Parser, duration
from harness.cli.output import Output
from harness.kernelbot.login import LINK_S, PROVIDERS, Login, log_in


def add_arguments(parser: Parser) -> None:
    parser.add("provider", "where you have an account", type=str.lower, choices=PROVIDERS)
    parser.add("--no-browser", "only print the link")
    parser.add("--wait 10m", "how long to wait for the login", type=duration, default=LINK_S)


def run(args: Namespace, output: Output) -> int:
    def show_link(link: str) -> None:
        output.note("Log in at this link, on any machine. It holds your login, so share it with nobody.", "")
        output.note(link, "bold")
        if not args.no_browser and output.err.is_terminal and _has_desktop():
            with contextlib.suppress(webbrowser.Error):
                webbrowser.open(link)
        output.doing("waiting for you to log in")

    is_reset = args.command == "reregister"
    output.result(log_in(args.provider, is_reset, show_link, args.wait), _show)
    return 0


def _show(output: Output, result: Login) -> None:
    if result.changed:
        output.line(f"You are logged in. The login is in {result.file}.", "bold green")
    else:
        output.line(f"You are already logged in, by {result.file}.", "bold green")
        output.line(f"`harness reregister {output.args.provider}` replaces that login.")
        output.line("To make a second account, move the file away first.")


def _has_desktop() -> bool:
    """Without one, Python would start a text browser in this very terminal."""
    return sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
