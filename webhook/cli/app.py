"""The `ballast` command: its subcommands, and how their failures reach the user."""

import io
import os
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from webhook.api.errors import BallastError
from webhook.runtime.exiting import exiting_past_threads

COMMANDS = (
    "demo",
    "workloads",
    "capacity",
    "fit",
    "explain",
    "whatif",
    "check",
    "snapshot",
    "dashboard",
    "plan",
    "catalog",
    "notebooks",
    "serve",
    "cull",
    "supervise",
    "doctor",
    "certs",
    "release",
)

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ballast {version('kube-ballast')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Keep a Kubernetes cluster balanced: even zones, exact headroom, no idle notebooks.

    Exit codes: 0 success, 1 failure, 2 a bad flag or argument, 130 interrupted.

    Example: ballast capacity --context staging
    """


def build(program: str = "ballast") -> Any:
    """The whole command tree. Its examples start with `program`."""
    app = typer.Typer(name="ballast", callback=_root, rich_markup_mode=None)
    for name in COMMANDS:
        module = import_module(f"webhook.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            settings = getattr(module, "CONTEXT_SETTINGS", None)
            app.command(name, context_settings=settings)(module.command)
    root: Any = typer.main.get_command(app)
    root.context_settings["help_option_names"] = ["-h", "--help"]
    for command in _commands_under(root):
        _read_environment(command)
        # By default, the list of commands would cut each summary short.
        command.short_help = " ".join(command.help.partition("\n\n")[0].split())
    for command in (root, *_commands_under(root)):
        command.help = re.sub(r"(Example: (?:\S+=\S+ )*)ballast", rf"\1{program}", command.help)
    return root


def _commands_under(group: Any) -> Iterator[Any]:
    for command in getattr(group, "commands", {}).values():
        yield command
        yield from _commands_under(command)


def _read_environment(command: Any) -> None:
    """Let every flag be set by a variable of its own name: --ops-listen is BALLAST_OPS_LISTEN."""
    for parameter in command.params:
        flags = [flag for flag in parameter.opts if flag.startswith("--")]
        if flags and not parameter.envvar:
            parameter.envvar = "BALLAST_" + flags[0][2:].upper().replace("-", "_")


@exiting_past_threads()
def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a terminal that lacks a character.
    # kubectl runs any program on the PATH that is named kubectl-NAME as `kubectl NAME`.
    program = "kubectl ballast" if Path(sys.argv[0]).stem == "kubectl-ballast" else "ballast"
    try:
        status = build(program).main(sys.argv[1:] or ["--help"], program, standalone_mode=False)
        sys.stdout.flush()
    except BallastError as error:
        _fail(str(error), FAILED)
    except typer.TyperException as error:
        usage = getattr(error, "ctx", None)
        hint = f" (see `{usage.command_path} --help`)" if usage else ""
        _fail(error.format_message() + hint, MISUSED)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants. Redirect the output, since Python would
        # flush it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    sys.exit(status if isinstance(status, int) else 0)


def _fail(message: str, status: int) -> NoReturn:
    print("error:", " ".join(message.split()), file=sys.stderr)
    sys.exit(status)
