"""Many values in few objects. Reordering Python objects misses the processor's cache for each; this does not.

Every kind of column gives back exactly the values that it was made of, with their types.
"""
