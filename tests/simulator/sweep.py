"""Very many seeds, in several processes, with a record from which a sweep that was stopped goes on."""

import gc
import json
import multiprocessing
import os
import time
from collections import Counter

from simulator.simulation import Simulation

_COUNT_SECONDS = 10  # Between two running counts.


def _run(case):
    """One line of the record."""
    (seed, large), began, error = case, time.process_time(), None
    simulation = Simulation(seed, large=large)
    try:
        simulation.run()
    except Exception as raised:
        error = f"{simulation.weather_name}{', --large' if large else ''}: {raised!r:.170}"
    world = simulation.world
    tally = simulation.tally + Counter(
        {
            "failed" if error else "passed": 1,
            "on large rings": int(large),
            "with spot nodes": int(bool(world.spots)),
            "with stops": int(bool(world.stops)),
            "simulated seconds": round(world.clock.now),
            "messages": world.wires.messages,
        }
    )
    del simulation, world
    gc.collect()
    tally["ms of CPU"] = round(1000 * (time.process_time() - began))
    return {"seed": seed, "large": large, "error": error, "tally": tally}


def _prepare():
    gc.freeze()  # Or each seed would end with a walk through all the modules.
    gc.disable()  # One collection after each seed frees all of it.


def sweep(cases, record, jobs, seconds, echo):
    """Each case is a seed, and whether its ring is large. Returns the sum of their tallies."""
    left, tally, began = dict.fromkeys(cases), Counter(), time.monotonic()

    def count(result):
        del left[result["seed"], result["large"]]
        tally.update(result["tally"])
        if result["error"]:
            echo(f"seed {result['seed']} ({result['error']})")

    def say_count():
        done, minutes = len(cases) - len(left), max(1, tally["ms of CPU"]) / 60_000
        echo(
            f"{done} of {len(cases)} seeds, {tally['failed']} failed, {done / minutes:.0f} in a minute of CPU"
        )

    for result in map(json.loads, record.read_text().splitlines() if record and record.exists() else ()):
        if (result["seed"], result["large"]) in left:
            count(result)
    with (
        multiprocessing.get_context("fork").Pool(jobs, _prepare) as pool,
        open(record or os.devnull, "a") as file,
    ):
        said = began
        for result in pool.imap_unordered(_run, list(left)):
            print(json.dumps(result), file=file, flush=True)
            count(result)
            if time.monotonic() - began > seconds:
                break
            if time.monotonic() - said > _COUNT_SECONDS:
                said = time.monotonic()
                say_count()
    say_count()
    echo(str(dict(sorted(tally.items()))))
    return tally
