"""The option of every command that takes a URL."""

from typing import Any

import click


def _parsed(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    options: dict[str, Any] = {}
    for each in given:
        name, equals, value = each.partition("=")
        if not equals:
            raise click.BadParameter("write it as NAME=VALUE")  # What was given may be a secret.
        group, dot, inner = name.partition(".")
        if not dot:
            options[name] = value
        elif isinstance(options.setdefault(group, {}), dict):
            options[group][inner] = value
        else:
            raise click.BadParameter(f"{group!r} is given both as a value and as a group")
    return options or None


storage_option = click.option(
    "--storage-option",
    "storage_options",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parsed,
    help="For URLs, such as anon=true, profile=work or endpoint_url=URL.",
)
