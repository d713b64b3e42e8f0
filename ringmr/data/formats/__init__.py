"""Formats: files are cut into blocks when stored, and blocks are read as records or as Arrow tables.

Every block stands alone and names its encoding:

    text, jsonl   lines, as they were put. A JSON array is stored as jsonl.
    json rows     the same as jsonl, with notes on the members that each record gains or loses
    csv           rows as they were put, with each span's dialect and column types in its notes
    arrow         an Arrow stream for each span: Parquet, ORC and the like, and results that are tables
    file          whole files; a large one goes on in blocks that have no records
    pairs         keys and values: `put_records`, and the results of Python jobs

`block_reader` gives records, `tables` Arrow tables, and `writing` the bytes of files, which `saving` puts in
place. A node may import `cutting`, `export`, `options` and `transfer`, which load no table library.
"""
