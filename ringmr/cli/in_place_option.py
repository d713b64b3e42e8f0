"""The option of every command that runs a job on files."""

import click

in_place_option = click.option(
    "--in-place/--upload",
    default=None,
    help="Have the nodes read the files where they lie, or send them a copy. By default, whichever works.",
)
