-- The rows of the catalog's tables. The tables that begin with ring_ hold the Facts.
-- In pg_catalog, a flag or a number that is left out is false or 0. Any other column that is left out is null.

pg_am SELECT 2 AS oid, 'heap' AS amname, 't' AS amtype;

pg_attribute
    SELECT table_oid AS attrelid, name AS attname, type_oid AS atttypid, size AS attlen, place AS attnum,
        modifier AS atttypmod, (element > 0)::INTEGER AS attndims, -1 AS attstattarget, -1 AS attcacheoff,
        size BETWEEN 1 AND 8 AS attbyval, 'i' AS attalign, if(size < 0, 'x', 'p') AS attstorage, true AS attislocal
    FROM ring_known_columns;

pg_authid FROM pg_roles;

pg_class
    SELECT oid, name AS relname, 2200 AS relnamespace, 10 AS relowner, 2 AS relam, oid AS relfilenode,
        least(coalesce(size, 0) // 8192, 2147483647) AS relpages, coalesce(records, -1) AS reltuples,
        'p' AS relpersistence, 'r' AS relkind, NULL AS reltype, NULL AS relnatts,
        true AS relispopulated, 'd' AS relreplident
    FROM ring_tables;

pg_collation SELECT 100 AS oid, 'default' AS collname, 11 AS collnamespace, 10 AS collowner, 'd' AS collprovider;

pg_cursors SELECT unnest(cursors) AS name, true AS is_scrollable FROM ring_session;

pg_database
    SELECT 5 AS oid, database AS datname, 10 AS datdba, 6 AS encoding, 'c' AS datlocprovider, true AS datallowconn,
        -1 AS datconnlimit, 1663 AS dattablespace, 'C' AS datcollate, 'C' AS datctype
    FROM ring_session;

pg_namespace SELECT oid, name AS nspname, 10 AS nspowner FROM ring_schemas;

pg_prepared_statements SELECT unnest(statements) AS name FROM ring_session;

-- Some drivers find the types by their functions.
pg_proc
    SELECT DISTINCT dense_rank() OVER (ORDER BY name) AS oid, name AS proname, 11 AS pronamespace, 'f' AS prokind
    FROM (SELECT unnest([typinput, typreceive]) AS name FROM pg_type);

pg_roles
    SELECT 10 AS oid, user_name AS rolname, true AS rolsuper, true AS rolinherit, true AS rolcanlogin,
        -1 AS rolconnlimit
    FROM ring_session;

pg_settings
    SELECT name, setting, 'Session' AS category, 'user' AS context, 'string' AS vartype, 'default' AS source
    FROM ring_settings;

pg_stat_all_tables FROM pg_stat_user_tables;

pg_stat_user_tables SELECT oid AS relid, 'public' AS schemaname, name AS relname, records AS n_live_tup FROM ring_tables;

pg_statio_user_tables SELECT oid AS relid, 'public' AS schemaname, name AS relname FROM ring_tables;

pg_tables SELECT 'public' AS schemaname, name AS tablename, user_name AS tableowner FROM ring_tables, ring_session;

pg_tablespace SELECT 1663 AS oid, 'pg_default' AS spcname, 10 AS spcowner;

pg_timezone_names SELECT 'UTC' AS name, 'UTC' AS abbrev, INTERVAL 0 SECOND AS utc_offset;

pg_type
    SELECT oid, name AS typname, 11 AS typnamespace, 10 AS typowner, size AS typlen, 'b' AS typtype,
        size BETWEEN 1 AND 8 AS typbyval, category AS typcategory, true AS typisdefined, ',' AS typdelim,
        element AS typelem, "array" AS typarray, stem || 'in' AS typinput, stem || 'out' AS typoutput,
        stem || 'recv' AS typreceive, stem || 'send' AS typsend, 'i' AS typalign,
        if(size < 0, 'x', 'p') AS typstorage, -1 AS typtypmod
    FROM (
        SELECT *, CASE
            WHEN element > 0 THEN 'array_'
            WHEN category IN ('D', 'T', 'V') OR name IN ('numeric', 'uuid', 'json', 'jsonb') THEN name || '_'
            ELSE name
        END AS stem
        FROM ring_types
    );

pg_user SELECT user_name AS usename, 10 AS usesysid, true AS usesuper FROM ring_session;

information_schema.character_sets SELECT 'UTF8' AS character_set_name, 'UTF8' AS form_of_use;

information_schema.columns
    SELECT ring_database() AS table_catalog, 'public' AS table_schema, table_name, name AS column_name,
        place AS ordinal_position, 'YES' AS is_nullable, if(element > 0, 'ARRAY', shown) AS data_type,
        CASE
            WHEN type_name = 'numeric' THEN (nullif(modifier, -1) - 4) >> 16
            WHEN type_name LIKE 'int_' THEN 8 * size
            ELSE MAP {'float4': 24, 'float8': 53}[type_name]
        END AS numeric_precision,
        CASE WHEN type_name = 'numeric' THEN 10 WHEN category = 'N' THEN 2 END AS numeric_precision_radix,
        CASE
            WHEN type_name = 'numeric' THEN (nullif(modifier, -1) - 4) & 65535
            WHEN type_name LIKE 'int_' THEN 0
        END AS numeric_scale,
        CASE WHEN type_name = 'date' THEN 0 WHEN category IN ('D', 'T') THEN 6 END AS datetime_precision,
        ring_database() AS udt_catalog, 'pg_catalog' AS udt_schema, type_name AS udt_name, place AS dtd_identifier,
        'NO' AS is_self_referencing, 'NO' AS is_identity, 'NO' AS identity_cycle, 'NEVER' AS is_generated,
        'NO' AS is_updatable
    FROM ring_known_columns;

information_schema.schemata
    SELECT database AS catalog_name, name AS schema_name, user_name AS schema_owner FROM ring_schemas, ring_session;

information_schema.table_privileges
    SELECT user_name AS grantor, user_name AS grantee, database AS table_catalog, 'public' AS table_schema,
        name AS table_name, 'SELECT' AS privilege_type, 'NO' AS is_grantable, 'NO' AS with_hierarchy
    FROM ring_tables, ring_session;

information_schema.role_table_grants FROM information_schema.table_privileges;

information_schema.tables
    SELECT database AS table_catalog, 'public' AS table_schema, name AS table_name, 'BASE TABLE' AS table_type,
        if(records IS NULL, 'NO', 'YES') AS is_insertable_into, 'NO' AS is_typed
    FROM ring_tables, ring_session;
