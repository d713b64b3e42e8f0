"""The jobs that are timed on every engine."""

from dataclasses import replace

from benchmarks import functions
from benchmarks.functions import NEEDLE, SORT_KEY_LENGTH
from benchmarks.inputs import (
    DOCUMENTS,
    EVENTS,
    EVENTS_CSV,
    EVENTS_PARQUET,
    LINKS,
    RECORDS,
    SESSIONS,
    TEXT,
    TEXT_GZIP,
    USERS,
)
from benchmarks.workloads.datasets import DatasetJoin, WordCount
from benchmarks.workloads.objects import OBJECT_WORKLOADS, OTHER_WORKLOADS, UNTUNED_WORKLOADS
from benchmarks.workloads.operators import Grep, Join, Sort
from benchmarks.workloads.pagerank import PageRank, pagerank_sql
from benchmarks.workloads.shapes import Fold, Grouping, Workload

WORKLOADS: dict[str, Workload] = {
    "wordcount": Fold(
        inputs=(TEXT,),
        mapper=functions.words,
        sql="SELECT word, count(*) FROM (SELECT explode(split(value, ' ')) AS word FROM text) GROUP BY word",
    ),
    "grep": Grep(inputs=(TEXT,), sql=f"SELECT value FROM text WHERE contains(value, '{NEEDLE}')"),
    "sum": Fold(
        inputs=(EVENTS,),
        mapper=functions.amount_by_user,
        sql="SELECT user, sum(amount) FROM events GROUP BY user",
    ),
    "median": Grouping(
        inputs=(EVENTS,),
        mapper=functions.amount_by_user,
        reducer=functions.median,
        sql="SELECT user, median(amount) FROM events GROUP BY user",
    ),
    "sort": Sort(
        inputs=(RECORDS,),
        ordered=True,
        sql=f"""SELECT left(value, {SORT_KEY_LENGTH}), substr(value, {SORT_KEY_LENGTH + 1})
                FROM records ORDER BY 1""",
    ),
    "inverted-index": Grouping(
        inputs=(DOCUMENTS,),
        mapper=functions.document_by_word,
        reducer=functions.postings,
        # Parsed in a step of its own, or Spark would parse the line again for each of its words.
        sql="""WITH parsed AS (
                   SELECT CAST(split_part(value, chr(9), 1) AS BIGINT) AS document,
                          array_distinct(split(split_part(value, chr(9), 2), ' ')) AS words FROM documents)
               SELECT word, sort_array(array_agg(document))
               FROM (SELECT document, explode(words) AS word FROM parsed) GROUP BY word""",
    ),
    "join": Join(
        inputs=(EVENTS, USERS), sql="SELECT id, country, amount FROM events JOIN users USING (user)"
    ),
    "pagerank": PageRank(inputs=(LINKS,), sql=pagerank_sql()),
    "tuple-keys": Fold(
        inputs=(EVENTS,),
        mapper=functions.amount_by_user_and_day,
        sql="SELECT user, day, sum(amount) FROM events GROUP BY user, day",
    ),
    "tuple-values": Fold(
        inputs=(EVENTS,),
        mapper=functions.tally_by_user,
        combiner=functions.add_tallies,
        merge=functions.add_two_tallies,
        zero=(0, 0.0),
        sql="SELECT user, count(*), sum(amount) FROM events GROUP BY user",
    ),
    "custom-combiner": Fold(
        inputs=(EVENTS,),
        mapper=functions.amounts_by_user,
        combiner=functions.top_three,
        merge=functions.top_three_of_two,
        zero=[],
        sql="SELECT user, slice(sort_array(array_agg(amount), false), 1, 3) FROM events GROUP BY user",
        duckdb_sql="SELECT user, max(amount, 3) FROM events GROUP BY user",
    ),
    "distinct-keys": Fold(
        inputs=(SESSIONS,),
        mapper=functions.whole_line,
        sql="SELECT value, count(*) FROM sessions GROUP BY value",
    ),
}
WORKLOADS |= {
    f"dataset-{name}": kind(inputs=WORKLOADS[name].inputs, sql=WORKLOADS[name].sql)
    for name, kind in (("wordcount", WordCount), ("join", DatasetJoin))
}
WORKLOADS |= {
    "csv": replace(WORKLOADS["sum"], inputs=(EVENTS_CSV,)),
    "parquet": replace(WORKLOADS["sum"], inputs=(EVENTS_PARQUET,)),
    "gzip": replace(WORKLOADS["wordcount"], inputs=(TEXT_GZIP,)),
}
# Each group has its own mean.
GROUPS = {
    "everyday": list(WORKLOADS),
    "objects": list(OBJECT_WORKLOADS),
    "others": list(OTHER_WORKLOADS),
    "untuned": list(UNTUNED_WORKLOADS),
}
WORKLOADS |= OBJECT_WORKLOADS | OTHER_WORKLOADS | UNTUNED_WORKLOADS
