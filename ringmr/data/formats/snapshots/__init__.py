"""Delta and Iceberg tables. Their own libraries resolve a table to one snapshot, whose files are Parquet.

`resolving` gives the snapshot as a listing. `projection` turns a file's rows into the table's: it renames and
widens columns, adds those that the file lacks, and leaves out deleted rows.
"""
