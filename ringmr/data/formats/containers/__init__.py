"""Arrow, ORC, Avro and WARC files, read as Arrow tables.

A format that splits has a `read(path, file, start, stop, choose)`. It yields the rows that belong to this
range of the file's bytes, so that ranges which cover the file give each row once and in order. A file with
no rows yields one table, which keeps its columns.
"""
