"""From an RDD's lineage to a job of the Python front end.

An RDD has two forms. In its *exact* form, each of Spark's partitions is one task that never splits, and has
Spark's elements in Spark's order. In its *free* form it is the Dataset that one would write, whose tasks
the planner chooses. Both have the same elements. A step that can see partitions has no free form, so all that
leads to it is exact. The steps after it may be free again.
"""
