"""Copying a ring's datasets and buckets to a folder, and back. Each is one job, whose tasks move the data.

`layout` says what the folder holds, and `folder` reads and writes it. `saving` and `restoring` each make
their job and commit it, with the `calls` that workers do for them. `runtime` is what the tasks run.
"""
