"""The command that leads to the dashboard."""

import click

import ringmr


@click.command()
@click.option("--open", "open_it", is_flag=True, help="Open it in a browser too.")
@click.option("--all", "every", is_flag=True, help="Print a link for each node that is up.")
def dashboard(open_it: bool, every: bool) -> None:
    """Print a link that signs you in to the dashboard. It works for 15 minutes."""
    from ringmr.trust import signin

    with ringmr.connect() as ring:
        links = [signin.link(url, ring.token) for url in ring.urls]
    click.echo("\n".join(links if every else links[:1]))
    if open_it:
        click.launch(links[0])
