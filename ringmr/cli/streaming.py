"""`ringmr stream`."""

import time
from typing import Any

import click

from ringmr.cli.display import say
from ringmr.cli.in_place_option import in_place_option
from ringmr.cli.inputs import resolve_input
from ringmr.cli.run import ring_or_temporary, see_through
from ringmr.cli.storage_option import storage_option


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument(
    "flags", metavar="-input I -output O -mapper CMD -reducer CMD ...", nargs=-1, type=click.UNPROCESSED
)
@in_place_option
@storage_option
def stream(flags: tuple[str, ...], **options: Any) -> None:
    """Run a Hadoop Streaming job.

    \b
    -input PATH           A file, folder, glob, URL, dataset:NAME or job:ID. Repeats.
    -output PATH          A new folder or s3:// URL, which gets part-* and _SUCCESS; or dataset:NAME.
    -mapper CMD           Reads lines and writes KEY<TAB>VALUE lines.
    -combiner CMD         Reduces each map task's output.
    -reducer CMD          Reads them sorted by key. May be NONE or aggregate.
    -numReduceTasks N     1 by default. With 0, the job is map-only.
    -file PATH            Put a file in the programs' folder. Repeats.
    -files A,B#NAME       The same for several, renamed after #.
    -archives A.tgz#NAME  Unpack zip or tar files there.
    -cmdenv NAME=VALUE    Set a variable for the programs.
    -partitioner CLASS    KeyFieldBasedPartitioner.
    -D NAME=VALUE         A Hadoop setting.
    """
    from ringmr.client.loop_runner import blocking
    from ringmr.streaming.client import PartFolder, submit
    from ringmr.streaming.flags import local_path, parse
    from ringmr.streaming.settings import Settings

    inputs, output, programs = parse(flags)
    out = output.removeprefix("dataset:") if output.startswith("dataset:") else None
    url = output if output.lower().startswith(("s3://", "s3a://")) else None
    folder = PartFolder(local_path(output)) if out is None and url is None else None
    with ring_or_temporary(None if out is None else "-output dataset:NAME") as ring:
        began = time.monotonic()
        resolved = [resolve_input(ring, local_path(given)) for given in inputs]
        job = ring.job(blocking(submit)(ring, resolved, programs, out, url, **options).id)
        see_through(job)
        if folder:
            settings = Settings(programs)
            folder.write(job.blocks(), settings.reduces or job.status().stages[0].tasks, settings.compression)
        say(f"job {job.id} done in {time.monotonic() - began:.2f} s; the result is in {output}")
