"""Files that tasks read where they lie.

`inputs` lists them and has every node prove that it sees them. `steps` is what planning must find out first,
by way of `inspections`. `source` hands each task its ranges, which `scan` reads in the worker.
"""
