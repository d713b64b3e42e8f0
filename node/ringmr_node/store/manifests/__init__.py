"""A dataset's manifest as a tree of immutable pages, whose root is in the dataset's register.

The root holds the newest files and blocks itself, as its tail. An append changes only that, with one
write of the register. A tail that has grown is then sealed: it becomes a leaf, and its files go into an
index. Sealing changes no contents, so any node may do it, and one that fails does no harm.

`heads` is the register. `sealing` and `removal` prepare a new root with `tree`, and then write it there.

A page lists what it holds, which is how garbage collection finds all that a root keeps.
"""
