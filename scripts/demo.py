"""Word count on three node processes, checked against a plain loop."""

import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics

import ringmr
from ringmr.data.filesystems.finding import find


def python_manual(folder: Path) -> Path:
    """Real text that every machine with Python has: the language reference behind `help()`."""
    for name, text in topics.items():
        (folder / f"{name}.txt").write_text(text, encoding="utf-8")
    return folder


def count_in_a_loop(paths: list[Path]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for source in find(paths):
        with source.open() as file:
            for line in file:
                counts.update(re.findall(r"[^\W\d_]+", line.decode()))
    return counts


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ringmr.local(nodes=3) as ring:
        paths = [Path(path) for path in sys.argv[1:]] or [python_manual(Path(folder))]
        for node in ring.nodes:
            print(f"node at {node.url}, process {node.pid}")
        began = time.monotonic()
        stored = ring.put("text", paths)
        job = ring.submit("text", builtin="wordcount")
        counts = Counter(dict(job.result()))
        seconds = time.monotonic() - began
        print(f"\nstored {stored.files} files ({stored.size:,} bytes) in three copies")
        for stage in job.status().stages:
            print(f"{stage.name}: {stage.tasks} tasks on {len(stage.nodes)} nodes")
        print(f"{counts.total():,} words, {len(counts):,} distinct, in {seconds:.2f} s\n")
        for word, count in counts.most_common(10):
            print(f"{count:>9,}  {word}")
        if counts != count_in_a_loop(paths):
            sys.exit("\nthe counts differ from those of a plain loop")
        print("\nEvery count equals that of a plain loop over the same files.")


if __name__ == "__main__":
    try:
        main()
    except ringmr.RingError as error:
        sys.exit(f"error: {error}")
