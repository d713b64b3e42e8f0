"""The `--env` option."""

import os

import click


def _variables(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    variables = {}
    for name, has_value, value in (each.partition("=") for each in given):
        if not (has_value or name in os.environ):
            raise click.BadParameter(f"{name:.100} is not set here; export it, or write NAME=VALUE")
        variables[name] = value if has_value else os.environ[name]
    return variables


env_option = click.option(
    "--env",
    metavar="NAME[=VALUE]",
    multiple=True,
    callback=_variables,
    help="Give the job a secret environment variable, by default with the value that it has here.",
)
