"""The `ringmr` command. Commands import what they need when they run, so that `--help` is instant."""

import gc
import os
import pkgutil
import sys
from importlib import import_module

import click

from ringmr.errors import JobFailed, RingError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="ringmr", message="ringmr %(version)s")
def ringmr() -> None:
    """Masterless MapReduce. Try: ringmr run wordcount FILE

    RINGMR_URL lists nodes, RINGMR_TOKEN is the ring's secret, and RINGMR_HOME is where local state lives.
    """


for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    for command in vars(import_module(module.name)).values():
        if isinstance(command, click.Command):
            ringmr.add_command(command)


def main() -> None:
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    try:
        ringmr.main(prog_name="ringmr", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(130)
    except JobFailed as error:
        sys.exit(f"error: the job failed: {error}")
    except RingError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit complains.
        if not isinstance(error, BrokenPipeError):
            sys.exit(f"error: {error}")
