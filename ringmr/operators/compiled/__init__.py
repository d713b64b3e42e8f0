"""Running simple functions on whole columns, with the answer that Python would give.

`bytecode` and `calls` follow functions, for which `builder` makes a `tree` of `operations`, and `steps` joins
those of a stage. `evaluation` runs the tree on the `vectors` that `sources` reads. Compiled code changes
nothing, so whatever goes wrong in it, the same records can go through the user's own functions, which then
raise any error. For functions that cannot be compiled, `projection` still finds the fields that they read.
"""
