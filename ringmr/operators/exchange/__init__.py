"""Moving records between tasks, in bounded memory: partitioning, sampling, grouping, sorting and spilling.

Records travel as a `KeyedBatch`, of pair columns or of Arrow. Pairs that are hashed are grouped by key on the
way, as a `PairTable`. Only `arrow_batch` imports pyarrow.
"""
