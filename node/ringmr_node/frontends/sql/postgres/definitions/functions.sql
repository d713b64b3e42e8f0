-- PostgreSQL's functions, as DuckDB's macros. Those that begin with ring_ are in catalog/functions.py.
array_lower(items, dimension) AS CASE WHEN len(items) > 0 THEN 1 END;
array_upper(items, dimension) AS nullif(len(items), 0)::INTEGER;
array_remove(items, unwanted) AS list_filter(items, lambda item: item IS DISTINCT FROM unwanted);
btrim(string) AS trim(string), (string, characters) AS trim(string, characters);
current_schemas(with_implicit) AS CASE WHEN with_implicit THEN ['pg_catalog', 'public'] ELSE ['public'] END;
format_type(type_oid, modifier) AS ring_format_type(type_oid::BIGINT, coalesce(modifier::BIGINT, -1));
json_agg(item) AS to_json(list(item));
pg_backend_pid() AS ring_process();
pg_database_size(database_name) AS (SELECT coalesce(sum(size), 0)::BIGINT FROM ring_tables);
pg_get_keywords() AS TABLE
    SELECT keyword_name AS word, upper(keyword_category[1]) AS catcode, keyword_category AS catdesc
    FROM duckdb_keywords();
pg_get_userbyid(role_oid) AS ring_setting('session_authorization', false);
pg_options_to_table(options) AS TABLE SELECT NULL::VARCHAR AS option_name, NULL::VARCHAR AS option_value LIMIT 0;
pg_partition_ancestors(relation) AS TABLE SELECT NULL::UINTEGER AS relid LIMIT 0;
pg_relation_size(relation) AS ring_size(relation::VARCHAR), (relation, fork) AS ring_size(relation::VARCHAR);
pg_size_pretty(size) AS ring_size_pretty(size::BIGINT);
pg_table_size(relation) AS pg_relation_size(relation);
pg_total_relation_size(relation) AS pg_relation_size(relation);
quote_literal(string) AS '''' || replace(string::VARCHAR, '''', '''''') || '''';
set_config(setting, new_value, is_local) AS new_value::VARCHAR;
to_regclass(relation) AS ring_name('regclass', ring_oid('regclass', relation, false));
to_regtype(type_name) AS ring_name('regtype', ring_oid('regtype', type_name, false));
_pg_char_max_length(type_oid, modifier) AS NULL::INTEGER;
_pg_expandarray(items) AS unnest(list_transform(items, lambda item, place: {'x': item, 'n': place::INTEGER}));
