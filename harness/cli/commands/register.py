"""`harness register`."""

import contextlib
import os
import sys
import webbrowser
from argparse import ArgumentParser, Namespace

from harness.cli.arguments import duration
from harness.cli.output import Output
from harness.kernelbot.login import LINK_S, PROVIDERS, Login, log_in


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("provider", type=str.lower, choices=PROVIDERS, help="where you have an account")
    add("--no-browser", action="store_true", help="only print the link")
    add("--wait", type=duration, default=LINK_S, metavar="10m", help="how long to wait for the login")


def run(args: Namespace, output: Output, is_reset: bool = False) -> int:
    def show_link(link: str) -> None:
        output.note("Log in at this link, on any machine. It holds your login, so share it with nobody.", "")
        output.note(link, "bold")
        if not args.no_browser and output.err.is_terminal and _has_desktop():
            with contextlib.suppress(webbrowser.Error):
                webbrowser.open(link)
        output.doing("waiting for you to log in")

    output.result(log_in(args.provider, is_reset, show_link, args.wait), _show, args.provider)
    return 0


def _show(output: Output, result: Login, provider: str) -> None:
    if result.changed:
        output.line(f"You are logged in. The login is in {result.file}.", "bold green")
    else:
        output.line(f"You are already logged in, by {result.file}.", "bold green")
        output.line(f"`harness reregister {provider}` replaces that login.")
        output.line("To make a second account, move the file away first.")


def _has_desktop() -> bool:
    """Without one, Python would start a text browser in this very terminal."""
    return sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
