"""Taking over the output of earlier jobs' tasks, for `reuse` and for `resume`.

A job that ends leaves the receipts of its tasks in registers, which keep the pieces and blocks that they
name. A later Plan begins with those receipts that fit it, as if its own tasks had stated them. From there on
nothing is special: output that turns out to be gone is `Lost` and made again, and a receipt counts only while
its basis is the chosen upstream output. So code that is not deterministic mixes no two runs.

A task's key has three parts:

- its stage's identity (`identity.py`), which covers the code, the options and the environment;
- its basis, which is the digest of what earlier stages gave it;
- its Place (`records.py`), which is the content of its split, or its slot.
"""
