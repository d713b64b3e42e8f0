-- One query a line, of unusual syntax. Those that end in ORDER BY or LIMIT are compared in order.
SELECT list[1], vector[1], str[1], uuid[2], "map"['a'], "array"[1], "date"[1], struct.a FROM (SELECT [k, n] AS list, [n] AS vector, s AS str, s AS uuid, map {'a': k} AS "map", [k] AS "array", [d] AS "date", {'a': k} AS struct FROM t)
SELECT -2147483648, -9223372036854775808, - -k, -(-1), -1 ** 2, (-1) ** 2, 2 ^ 3 ^ 2, 1_000, 1_0.5, -.5, 1e-3, -0.0, 5 - -1, 100000000000000000000000000000000000000000000, typeof(-2147483648), typeof(-128 + k::TINYINT) FROM v
SELECT e'a\nb\\', $$it's$$, $q$a$$b$q$, '{}', '%s', '--', '/*', x'41', b'01' FROM v
SELECT 3!, +k, k & 3 | 4, xor(k, 1), 8 >> 1, [1.0, n] <-> [2.0, 3.0], [k] && [1], [k, 1] @> [1], [1] <@ [k, 1], s ~ 'a', s !~ 'a', s ~~* 'A', s !~~* 'A', s ~~~ 'a*' FROM t WHERE n IS NOT NULL
SELECT s LIKE 'a$%' ESCAPE '$', s NOT LIKE 'a' ESCAPE '\', s ILIKE 'A%' ESCAPE '!', s NOT SIMILAR TO 'a', k ISNULL, k NOTNULL, k NOT NULL, k IS UNKNOWN, (k > 0) IS NOT TRUE, (k > 0) IS FALSE FROM t
SELECT [1, 2, 3][:k], [1, 2, 3][k:], [1, 2, 3][:], [1, 2, 3, 4][1:4:2], [1, 2, 3][:-:-1], s[1:1], s[:-1], [[k]][1][1], [1, 2, 3][-1], [1, 2, 3][3:1:-1] FROM t
SELECT ARRAY[k, n], ARRAY[], array_value(k, 2)[2], [k, 1]::INT[2]::VARCHAR, ARRAY[[k]], (k, s)::VARCHAR, row(k)::VARCHAR, MAP([1], [s]) FROM t
SELECT struct_pack(k, s).s, to_json(v), to_json({'A b': k, 'it''s': s, 'q"': 1}), {'select': k}."select" FROM v
SELECT to_json(q) FROM (SELECT k + 1, count(*), 'a', (SELECT 1), K, v.N, s::INT IS NULL FROM v WHERE s IS NULL GROUP BY ALL) q
SELECT to_json(q) FROM (SELECT k + 1, 'a', (SELECT 1), K, v.N, #1, s[1], s.upper(), current_user, {'a': k}.a, v.k + 2, count(*) OVER () FROM v) q
SELECT "count_star()", "(k + 1)" FROM (SELECT k + 1, count(*) FROM t GROUP BY 1)
SELECT k + 1, max(n) FROM t GROUP BY 1 UNION ALL BY NAME SELECT max(n), k + 1 FROM u GROUP BY 2
SELECT k_1, K_2 FROM (SELECT k, n AS k, id AS k FROM t)
SELECT k AS "É", n AS "é", "É" + 1 FROM t ORDER BY "É", id
SELECT list_transform([1, 2], lambda k, i: k + i + n), list_reduce([k, n, 1], lambda a, b: a + b), list_transform([[1]], lambda x: list_transform(x, lambda x: x + k)), list_transform([{'k': 7}], lambda t: t.k), list_transform(['a'], lambda s: s.upper()) FROM t
SELECT list_transform([1], lambda a: list_transform([2], lambda b: a * 10 + b)), [a + i FOR a, i IN [k, n] IF a > 0], list_filter([k], lambda "select": "select" > 0), [k].apply(lambda z: z + 1) FROM t
SELECT list_transform([k], lambda z: z + 1), count(*) FROM t GROUP BY list_transform([k], lambda z: z + 1)
SELECT list_transform([1], lambda z: z + 1)[1] AS y, list_transform([5], lambda w: w + y) FROM v
SELECT k, list_transform(list(n ORDER BY id), lambda z: z + k + count(*)) FROM t GROUP BY k
SELECT coalesce(to_json({'a': k}) -> 'a', 'null'), to_json([k]) -> 0, to_json({'a': k}).a, to_json({'a': k})['a'], json_extract(to_json({'a': k}), ['a']), to_json([k]) ->> '$[#-1]' FROM t
SELECT TRY(s::INT), TRY(ln(k)), nullif(k, 1), ifnull(k, 0), greatest(k, n), least(k, NULL), CASE k WHEN 1 THEN 'a' WHEN 2 THEN 'b' END, position('a' IN s), overlay('abc' PLACING 'x' FROM 2), trim(LEADING 'a' FROM s), left(s, 1), "right"(s, 1) FROM t
SELECT d AT TIME ZONE 'Asia/Tokyo', INTERVAL (k) DAY, INTERVAL '1 year 2 days', INTERVAL '2' HOUR, extract(epoch FROM d), extract('dow' FROM d), date(d), TIMESTAMP '2020-01-01 01:02:03.5', TIME '01:02', date_part(['year'], d), date_diff('day', d, DATE '2020-01-01') FROM t
SELECT k::NUMERIC(5), k::DEC, k::REAL, k::FLOAT(30), k::INT8, k::INT1, s::CHAR(1), s::VARCHAR(1), s::TEXT, d::DATETIME, d::TIMESTAMP(0), d::TIMESTAMP(9)::VARCHAR, k::DOUBLE PRECISION, k::BOOL, {'a b': k}::STRUCT("a b" DOUBLE), map {1: k}::MAP(TEXT, DOUBLE), [k]::INT ARRAY, 'a)'::ENUM('a)', 'it''s'), s::BYTEA FROM t WHERE s < 'b'
SELECT s AS c, id FROM t ORDER BY c COLLATE NOCASE.NOACCENT DESC, 2
SELECT s, id FROM t ORDER BY 1 COLLATE de, 2
SELECT s FROM t UNION SELECT s FROM u ORDER BY s COLLATE NOCASE, 1
SELECT DISTINCT ON (k) s, id FROM t ORDER BY s COLLATE NOCASE, id
SELECT main.abs(k), system.main.abs(k), pg_catalog.pg_typeof(k), k.abs(), t.k.abs(), (k + 1).abs(), round(x, precision := 1) FROM t
SELECT main.abs(k), system.main.abs(k), pg_catalog.pg_typeof(k), k.abs(), t.k.abs(), (k + 1).abs(), "ABS"(k), "+"(k, 1), "-"(k) FROM t
SELECT k.sum(), (n + 1).max(), main.count(*) FROM t
SELECT temp.k FROM t AS temp
SELECT current_user, user, session_user, current_role, current_schema, current_schema(), current_catalog, version() FROM v
SELECT "current_date", "user" FROM (SELECT k AS "current_date", n AS "user" FROM v)
SELECT k + 1 AS z, alias.z * 2 FROM t WHERE alias.z > 1
SELECT z: k + 1, y: n FROM w: t WHERE w.id > 3
SELECT n AS k, k FROM t ORDER BY k, id
SELECT k, n AS k FROM t ORDER BY k, id
SELECT n AS k, * FROM t ORDER BY k, id
SELECT n AS a, k AS a FROM t ORDER BY a, id
SELECT n AS a, k AS a, a + 1 FROM t
SELECT n AS a, k AS a FROM t WHERE a > 1
SELECT -k AS k, id FROM t ORDER BY k + 0, id
SELECT -k AS k, id FROM t ORDER BY (k), id
SELECT -k AS k, k + 1 AS z FROM t WHERE k > 0
SELECT -id AS id FROM t QUALIFY row_number() OVER (ORDER BY id) < 3
SELECT id, row_number() OVER (ORDER BY id DESC) AS k FROM t QUALIFY k = 1
SELECT * REPLACE (-id AS id) FROM t ORDER BY id
SELECT * REPLACE (-id AS id) FROM t ORDER BY id + 0
SELECT * RENAME (id AS z) FROM t ORDER BY z DESC
SELECT * RENAME (id AS z), z + 1 FROM t WHERE z > 3
SELECT * RENAME (id AS k, k AS id) FROM t ORDER BY k DESC
SELECT * EXCLUDE (k, u.s) FROM t JOIN u USING (id)
SELECT * REPLACE (1 AS k) FROM t JOIN u USING (id)
SELECT * REPLACE (id + 1 AS id) FROM t FULL JOIN u USING (id)
SELECT * RENAME (k AS z) FROM t JOIN u USING (id)
SELECT u.*, t.* FROM t FULL JOIN u USING (k, n)
SELECT t, u FROM t LEFT JOIN u USING (k, n)
SELECT #8, #9, #2 FROM t JOIN u USING (k)
SELECT #2, #9 FROM t FULL JOIN u USING (k)
SELECT n, id FROM t ORDER BY #2 DESC
SELECT n, id FROM t ORDER BY #1 + 0 DESC
SELECT s FROM t ORDER BY COLUMNS(*)
SELECT s, id FROM t ORDER BY ALL DESC NULLS FIRST
SELECT count() FROM t
SELECT unnest([[k], [n, 1]], recursive := true), unnest([[k]], max_depth := 1), unnest([{'a': k}]), unlist([1, 2]), generate_subscripts([k, n], 1), unnest([k]) + 1 FROM t
SELECT unnest(NULL), k FROM t
SELECT unnest([k, n]) AS e FROM t ORDER BY e
SELECT DISTINCT unnest([k, n]) FROM t
SELECT id FROM v ORDER BY unnest([k, n]), id
SELECT unnest([k, n]) AS e, count(*) FROM t GROUP BY e
SELECT unnest(list(k ORDER BY id)), count(*) FROM t
SELECT unnest([k, n]) AS e, e + 1, row_number() OVER (ORDER BY id) FROM t
SELECT regexp_split_to_table(s, ''), id FROM t
SELECT k AS a, a + 1, sum(n) AS b, b + 1 FROM t GROUP BY ALL
SELECT k, (SELECT 1), count(*) FROM nothing GROUP BY ALL
SELECT (SELECT 1), count(*) FROM nothing GROUP BY ALL
SELECT 'a', count(*) FROM nothing GROUP BY ALL
SELECT 'a', count(*) FROM nothing GROUP BY 1
SELECT random() < 2, count(*) FROM nothing GROUP BY ALL
SELECT k FROM t GROUP BY ALL HAVING count(*) > 5
SELECT 1 FROM t GROUP BY ALL HAVING count(*) > 5
SELECT count(*) FROM t GROUP BY *
SELECT count(*) FROM t GROUP BY 'a', 1.5, NULL, true
SELECT true, NULL, count(*) FILTER (true) FROM t GROUP BY ROLLUP (1, 2)
SELECT k, n, count(*) FROM t GROUP BY (k, n)
SELECT (k, n)::VARCHAR, count(*) FROM t GROUP BY row(k, n)
SELECT k, n, s, count(*), grouping_id(k, s) FROM t GROUP BY k, ROLLUP ((n, s)), CUBE (k)
SELECT k + 1 AS z, grouping(z), grouping(k + 1) FROM t GROUP BY ROLLUP (z) ORDER BY grouping(z), z
SELECT k, k + 1, count(*) FROM t GROUP BY GROUPING SETS ((k), (k + 1))
SELECT k, (SELECT count(*) FROM u WHERE u.k IS NOT DISTINCT FROM t.k) FROM t GROUP BY ROLLUP (k)
SELECT n + 1 AS z, z IN (SELECT n + z FROM v) FROM t GROUP BY z
SELECT n + 1 AS z, (SELECT max(id + z) FROM v) FROM t GROUP BY ROLLUP (z)
SELECT n + 1 AS z FROM t GROUP BY z HAVING EXISTS (FROM v WHERE v.id = z)
SELECT n + 1 AS z FROM t WHERE EXISTS (FROM v WHERE EXISTS (FROM u WHERE u.id = z AND u.k = v.k))
SELECT k, sum(n) AS z, (SELECT z + 1) FROM t GROUP BY k
SELECT 5 AS z, (SELECT z + id FROM v WHERE id = 1) FROM t
SELECT n + 1 AS z, (WITH c AS (SELECT z AS y) SELECT (SELECT y FROM c) + (SELECT max(y) FROM c)) FROM t
SELECT n + 1 AS z, (SELECT max(y) FROM v, LATERAL (SELECT v.id + z AS y)) FROM t ORDER BY (SELECT z), id
SELECT (SELECT max(id) FROM u WHERE u.k = t.k) AS z, count(*) FROM t GROUP BY z
SELECT (SELECT max(id) FROM u WHERE u.k = t.k) AS z FROM t WHERE z > 20 ORDER BY z, id
SELECT DISTINCT (SELECT max(id) FROM u WHERE u.k = t.k) FROM t ORDER BY (SELECT max(id) FROM u WHERE u.k = t.k)
SELECT k, (SELECT sum(v.n + t.k) FROM v) FROM t GROUP BY k
SELECT sum(k) IN (SELECT id FROM t), rank() OVER () IN (SELECT id FROM v) FROM u
SELECT 1 AS one FROM t HAVING one = 1
SELECT max(k) FROM t ORDER BY min(n)
SELECT mode() WITHIN GROUP (ORDER BY id // 40), percentile_cont([0.2, 0.5]) WITHIN GROUP (ORDER BY id DESC), percentile_disc(0.3) WITHIN GROUP (ORDER BY n DESC) FILTER (k > 0), listagg(s, ',' ORDER BY id), sum(ALL k), max(k ORDER BY id), count(DISTINCT k ORDER BY k) FROM t
SELECT any_value(s), arg_min(id, n), max_by(s, n), last(n), json_group_array(k), approx_count_distinct(k), favg(x), fsum(x), entropy(k), sem(n), regr_slope(id, n), count_if(k > 99), sum(NULL), avg(NULL), min(NULL), count(NULL), stddev(NULL) FROM t
SELECT stddev(0.1 + id * 0) = 0, var_pop(id * 0 + 1e9 / 7) = 0, avg(k::HUGEINT), avg(k::FLOAT), avg(INTERVAL (k) DAY), sum(k::BIGNUM), min([k, n]), max({'a': s}), bit_and(k::BIT), sum('1'::INT), avg(1) FROM t
SELECT arg_max(val := id, arg := s) FROM t
SELECT id, first_value(n IGNORE NULLS) OVER w, last_value(n RESPECT NULLS) OVER w, nth_value(n, 2) OVER w, lead(n, 2, -1) OVER w, first(n) OVER w, last(n) OVER w, cume_dist() OVER w, fill(id) OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY id)
SELECT id, sum(n) OVER (ORDER BY k GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW EXCLUDE TIES), sum(n) OVER (ORDER BY k RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING EXCLUDE GROUP), sum(n) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING), sum(n) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING), count(*) OVER (ORDER BY d RANGE INTERVAL 30 DAY PRECEDING), sum(n) OVER (ORDER BY id ROWS BETWEEN id % 3 FOLLOWING AND 4 FOLLOWING) FROM t
SELECT id, sum(n) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW), sum(n) FILTER (k > 0) OVER (), sum(n) OVER (ROWS CURRENT ROW), sum(DISTINCT n) OVER (PARTITION BY k), max(n, 2) OVER (), sum(n) OVER (PARTITION BY 1), list(id ORDER BY n DESC, id) OVER (PARTITION BY k) FROM t
SELECT id, row_number(ORDER BY n, id) OVER (PARTITION BY k), rank(ORDER BY n) OVER (PARTITION BY k), lag(id ORDER BY n, id) OVER (PARTITION BY k) FROM t
SELECT id, sum(n) OVER (PARTITION BY (SELECT max(id) FROM u WHERE u.k = t.k) ORDER BY id ROWS (SELECT 1) PRECEDING) FROM t
SELECT k, count(*) OVER () FROM t QUALIFY count(*) OVER (PARTITION BY k) > 5 ORDER BY sum(n) OVER (PARTITION BY k), id
SELECT DISTINCT count(*) OVER (PARTITION BY k) FROM t
SELECT DISTINCT ON (1) k, id FROM t ORDER BY id DESC
SELECT DISTINCT ON (k % 2, s) id FROM t ORDER BY id
SELECT DISTINCT ON (k) k, id FROM t
SELECT DISTINCT k FROM t ORDER BY id
SELECT DISTINCT k FROM t ORDER BY -id
SELECT ALL k FROM t
SELECT id FROM t ORDER BY id FETCH FIRST 3 ROWS ONLY
SELECT id FROM t ORDER BY id OFFSET 2 ROWS FETCH NEXT ROW ONLY
SELECT id FROM t ORDER BY id LIMIT ALL OFFSET NULL
SELECT id FROM t ORDER BY id LIMIT 2.5 OFFSET '3'
SELECT id FROM t ORDER BY id LIMIT 0
SELECT id FROM t ORDER BY id LIMIT 4611686018427387903 OFFSET 58
(SELECT id FROM t ORDER BY id LIMIT 5) ORDER BY id DESC
(SELECT id FROM t ORDER BY id) LIMIT 5
(SELECT id FROM t LIMIT 5) OFFSET 2
(SELECT id FROM t OFFSET 5) LIMIT 2
((SELECT DISTINCT k FROM t)) ORDER BY 1
SELECT id FROM t ORDER BY 1 + 1, NULL::INT, id DESC
SELECT k FROM t UNION SELECT n FROM u ORDER BY n
SELECT n + 1 AS z, k AS n FROM t UNION SELECT 1, 2 ORDER BY n + 1, 2
SELECT k AS a, n AS b FROM t UNION SELECT k AS b, n AS a FROM u ORDER BY b, a
SELECT k, n FROM t UNION SELECT n AS y, k AS z FROM u ORDER BY z, y
SELECT k AS a, n AS a FROM t UNION SELECT 1, 2 ORDER BY a, 1, 2
SELECT k FROM t UNION BY NAME SELECT n FROM u UNION BY NAME SELECT s, k FROM v ORDER BY s, n, k
SELECT k FROM t UNION ALL BY NAME SELECT s AS k FROM u
SELECT {'a': k} AS p FROM v UNION ALL BY NAME SELECT {'b': n} AS p FROM v
SELECT k FROM t UNION SELECT n FROM u INTERSECT SELECT id FROM v EXCEPT SELECT 1 UNION ALL SELECT 2
SELECT k FROM t EXCEPT SELECT n FROM u EXCEPT ALL SELECT id FROM v
SELECT k FROM t INTERSECT SELECT n FROM u INTERSECT SELECT id FROM v
SELECT k, k FROM t UNION SELECT n, id FROM u ORDER BY ALL
SELECT s FROM t UNION SELECT k FROM u UNION SELECT x FROM u
SELECT k FROM v UNION ALL SELECT x FROM v UNION ALL SELECT s FROM v
(SELECT k FROM v UNION SELECT x FROM v) UNION ALL SELECT s FROM v
SELECT NULL FROM v UNION SELECT NULL FROM v UNION ALL SELECT d FROM v
SELECT '1' FROM v UNION ALL SELECT k FROM v
VALUES (1), (2) UNION ALL SELECT k FROM v ORDER BY 1
TABLE v
FROM v SELECT DISTINCT k
FROM 'v'
FROM v w(a, b) SELECT a, b, n
FROM v w(k, id) SELECT k, id
FROM v w(n) SELECT *
FROM v TABLESAMPLE 100% (bernoulli)
FROM v TABLESAMPLE reservoir(10 ROWS)
FROM v USING SAMPLE 0%
SELECT count(*) FROM (FROM t) TABLESAMPLE 5 ROWS, v
SELECT count(*) FROM t, v USING SAMPLE 5 ROWS
SELECT count(*) FROM (t JOIN v ON true) TABLESAMPLE 5 ROWS
SELECT count(*) FROM v, range(10) TABLESAMPLE 5 ROWS
SELECT count(*) FROM v, (VALUES (1), (2), (3)) TABLESAMPLE 2 ROWS
SELECT count(*) FROM t USING SAMPLE 2.6 ROWS
SELECT t.id, u.id FROM t ASOF JOIN u ON t.id < u.id AND t.k IS NOT DISTINCT FROM u.k
SELECT * FROM t ASOF JOIN u USING (k, id)
SELECT t.id, u.id FROM t ASOF JOIN u ON t.id >= u.id AND t.k = u.k AND u.n > 1
SELECT t.id, u.id FROM t ASOF LEFT JOIN u ON t.id >= u.id + (SELECT min(id) FROM v)
SELECT * FROM t NATURAL FULL JOIN u
SELECT * FROM v NATURAL SEMI JOIN t
SELECT * FROM v NATURAL RIGHT JOIN (SELECT n, k, 1 AS z FROM u)
SELECT * FROM v JOIN u USING (k, k)
SELECT k, count(*) FROM t FULL JOIN u USING (k) FULL JOIN v USING (k) GROUP BY k
SELECT k, t.k, u.k, v.k FROM t LEFT JOIN u USING (k) RIGHT JOIN v USING (k)
SELECT k FROM t FULL JOIN u USING (k) JOIN v USING (k)
SELECT * FROM (SELECT k FROM v) a FULL JOIN (SELECT x AS k FROM u) b USING (k)
SELECT * FROM (SELECT k FROM v) a JOIN (SELECT x AS k FROM u) b USING (k)
SELECT z.* FROM (v JOIN u USING (k)) z(a, b)
SELECT count(*) FROM t JOIN u JOIN v ON u.k = v.k ON t.n = u.n
SELECT count(*) FROM v a, v b RIGHT JOIN u ON b.k = u.k
SELECT count(*) FROM v a CROSS JOIN v b RIGHT JOIN u ON b.k = u.k
SELECT count(*) FROM v a, v b JOIN u ON a.k = u.k
SELECT count(*) FROM v, v
SELECT a.y, a.z FROM (SELECT k AS y FROM v) a, (SELECT n AS z FROM v) a
SELECT t.id, u.id FROM t LEFT JOIN u ON t.k = u.k AND t.n IN (SELECT n FROM v)
SELECT t.id, u.id FROM t RIGHT JOIN u ON t.k = u.k AND u.n NOT IN (SELECT n FROM v WHERE n > 0)
SELECT t.id, u.id FROM t FULL JOIN u ON t.k = u.k AND t.n IN (SELECT n FROM v) AND u.n > (SELECT min(n) FROM v)
SELECT t.id, u.id FROM t LEFT JOIN u ON t.id = u.id + (SELECT max(id) FROM v)
SELECT t.id, u.id FROM t LEFT JOIN u ON u.id = (SELECT max(id) FROM u w WHERE w.k = t.k)
SELECT t.id, u.id FROM t LEFT JOIN u ON t.k = u.k AND (EXISTS (FROM v WHERE v.n = t.n) OR u.n IN (SELECT n FROM v))
SELECT t.id FROM t ANTI JOIN u ON t.k = u.k AND t.n IN (SELECT n FROM v)
SELECT t.id, u.id FROM t LEFT JOIN u ON t.k = u.k AND EXISTS (FROM nothing)
SELECT t.id, w.id FROM t LEFT JOIN LATERAL (FROM u WHERE u.k = t.k) w ON true
SELECT t.id, e FROM t LEFT JOIN unnest([k, n]) w(e) ON e = t.k
SELECT id, w.* FROM v, (VALUES (k, 'a'), (n, NULL)) w
SELECT * FROM v, VALUES (1, 2) w(a)
SELECT id, j.key, j.value, fullkey FROM v, json_each(to_json({'a': k})) j(key, value, type, atom, jid)
SELECT * FROM v, generate_series(1, id) WITH ORDINALITY
SELECT g, g.g FROM v, generate_series(1, 2) g(g)
SELECT r FROM v, range(2) WITH ORDINALITY r
SELECT r FROM v, range(2) r(z)
SELECT r FROM v, (SELECT 1 AS range) r
SELECT r.range, r.r FROM v, range(2) r
SELECT r.a FROM v, unnest([{'a': k}]) r
SELECT unnest.a FROM v, unnest([{'a': k}])
SELECT * FROM v, range(DATE '2020-01-01', DATE '2020-01-03', INTERVAL 1 DAY)
WITH c AS MATERIALIZED (FROM v), e AS NOT MATERIALIZED (FROM c) SELECT c.id, e.id FROM c, e
WITH RECURSIVE c(a) AS (SELECT k FROM v UNION SELECT n FROM v) FROM c
WITH RECURSIVE v AS (FROM v) FROM v
WITH v AS (SELECT k + 1 AS k FROM v) SELECT * FROM (WITH v AS (SELECT k * 2 AS k FROM v) FROM v), v
WITH a AS (FROM u), u AS (FROM v) FROM a
WITH c(a, b, z) AS (SELECT k, n FROM v) FROM c
WITH c AS (SELECT k FROM v) SELECT k FROM c UNION ALL (WITH c AS (SELECT n FROM v) FROM c) ORDER BY 1
WITH c AS (SELECT uuid() AS r FROM t), e AS (FROM c) SELECT count(*) FROM e a JOIN e b USING (r)
WITH c AS (FROM t USING SAMPLE 9) SELECT count(*) FROM (FROM c INTERSECT FROM c)
WITH c AS (SELECT random() AS r) SELECT count(DISTINCT r) FROM t, c
SELECT count(DISTINCT (SELECT random())), count(DISTINCT uuid()) FROM t
SELECT count(DISTINCT r) FROM (SELECT random() AS r FROM v) JOIN t ON true
SELECT count(*) FROM (SELECT random() AS r FROM t) WHERE r = r AND r BETWEEN r AND r
SELECT bool_and(a = b) FROM (SELECT r AS a, r AS b FROM (SELECT random() AS r FROM t))
SELECT sum(c) FROM (SELECT random() < 0.5 AS z, count(*) AS c FROM t GROUP BY z)
SELECT count(DISTINCT r) FROM (SELECT (SELECT random() + t.k * 0) AS r FROM t)
SELECT count(*) FROM t JOIN u ON t.k = u.k AND random() < 2
SELECT id FROM (SELECT id, 100 AS c, k::TINYINT AS k FROM t) WHERE c * k > 0
SELECT id FROM (SELECT id, NULL AS c, '2' AS z, k FROM t) WHERE typeof(c) <> 'x' AND z = k
SELECT 100 AS c, c * 1::TINYINT, typeof(c + 1::TINYINT) FROM v
SELECT (1, 2) IN (SELECT (id, id + 1) FROM t)
SELECT id, (k, n) IN (SELECT (k, n) FROM u), (k, n) NOT IN (SELECT (k, n) FROM v) FROM t
SELECT id FROM t WHERE (k, n) IN (SELECT (k, n) FROM u)
SELECT id FROM t WHERE (k, n) NOT IN (SELECT k, n FROM u)
SELECT id, [k] IN (SELECT [k] FROM v), {'a': n} IN (SELECT {'a': k} FROM u), (k, n) < ANY (SELECT (k, n) FROM v) FROM t
SELECT id, row(k) IN (SELECT k FROM v), (k, n) IN ((1, 2), (2, NULL)), (k, n) = (SELECT (k, n) FROM v WHERE id = 1) FROM t
SELECT id FROM t WHERE row(k) IN (SELECT k FROM v)
SELECT id, (k, n) <> ALL (SELECT k, n FROM v), (k, k) IN (SELECT n, n FROM u) FROM t
SELECT id, '2' IN (SELECT k FROM u), NULL IN (SELECT k FROM nothing), m IN (SELECT x FROM u), k IN ((SELECT 1), 2), k IN (VALUES (1)), k = SOME (SELECT 1) FROM t
SELECT id, CASE WHEN false THEN (SELECT k FROM u) END FROM t
SELECT id, EXISTS (SELECT k FROM v WHERE v.k = t.k LIMIT 0), EXISTS (SELECT unnest([]) FROM v WHERE v.k = t.k), (SELECT list(id) FROM (FROM u WHERE u.k = t.k ORDER BY id DESC LIMIT 2)) IS NULL FROM t
SELECT ARRAY(SELECT k FROM u ORDER BY n DESC, id), ARRAY(SELECT DISTINCT k FROM u ORDER BY 1), ARRAY(SELECT k FROM nothing), ARRAY(SELECT k FROM u UNION SELECT 9 ORDER BY k) FROM v
SELECT count(*) FROM (SELECT x * -1 AS y FROM t) JOIN u ON y = u.x
SELECT count(*) FROM (SELECT CASE WHEN k > 2 THEN 'nan'::DOUBLE WHEN k > 0 THEN -('nan'::DOUBLE) ELSE x END AS y FROM t) GROUP BY y, [y], {'a': y::FLOAT}
SELECT count(*) FROM t GROUP BY CASE WHEN k > 0 THEN INTERVAL 1 MONTH WHEN k = 0 THEN INTERVAL 720 HOUR ELSE INTERVAL 30 DAY END
SELECT count(*) FROM t GROUP BY CASE WHEN k > 0 THEN 1::VARIANT WHEN k = 0 THEN 1.0::VARIANT ELSE 1::BIGINT::VARIANT END
SELECT id FROM t WHERE id < 5 ORDER BY [x, k] DESC, {'a': s}, INTERVAL (n) DAY, id
SELECT id FROM t WHERE k AND n
SELECT id FROM t WHERE k
SELECT id FROM t WHERE (k AND true)::INT = 1 OR '1'
SELECT id FROM t WHERE id::VARCHAR > '5' OR id = '07' OR id < 1.5 OR id IN (true)
SELECT id FROM t WHERE id < true
SELECT id FROM t WHERE id = true
SELECT k AS "__1", n AS "1a", s AS "a""b", x AS "-1" FROM (SELECT * FROM v) "-1x"
SELECT k, arg_max_null(s, n), string_agg(s), array_agg(n) FROM t GROUP BY k
SELECT list_transform([1], lambda Item: to_json(struct_pack(item))) FROM v
SELECT count(DISTINCT k ORDER BY k), sum(n) FROM t
SELECT s, count(DISTINCT k ORDER BY k), count(DISTINCT k) FROM t GROUP BY s
(SELECT id FROM t LIMIT 5) ORDER BY id DESC
((SELECT id, k AS z FROM t ORDER BY n, id LIMIT 9) ORDER BY z, id LIMIT 5) ORDER BY 1 DESC
(SELECT id FROM t ORDER BY id) ORDER BY id DESC
(SELECT k FROM t UNION SELECT n FROM u ORDER BY 1 LIMIT 4) ORDER BY n DESC
SELECT count(*) FROM t GROUP BY CASE WHEN k > 0 THEN TIMETZ '01:00:00+01' ELSE TIMETZ '00:00:00+00' END
SELECT id FROM t WHERE NOT (k > 0) AND NOT k IS NULL OR NOT (n IN (1, 2))
SELECT j.* FROM v, json_tree(to_json({'a': [n]}), '$.a') j
SELECT * FROM v, (VALUES (2), (NULL)) w, (VALUES (NULL)) z
SELECT k, (SELECT max(id) FROM u WHERE u.k = t.k), count(*) FROM t GROUP BY ALL
SELECT id, (SELECT max(c) FROM (SELECT t.k + 1, count(*) AS c FROM nothing GROUP BY ALL)) FROM t
SELECT unnest([k, n]) AS e FROM t ORDER BY unnest([k, n])
SELECT x, count(*) FROM t GROUP BY x HAVING count(*) > (SELECT count(*) FROM v WHERE v.x = t.x)
SELECT k FROM t GROUP BY k QUALIFY rank() OVER (ORDER BY sum(n)) > (SELECT min(id) FROM v WHERE v.k = t.k)
SELECT sum((SELECT t.k)), max(k IN (SELECT n FROM v)) FROM t
SELECT k IN (SELECT n FROM v) AS z, count(*) FROM t GROUP BY ROLLUP (z)
SELECT k IN (SELECT n FROM v), count(*) FROM t GROUP BY k
SELECT k + 1 IN (SELECT n FROM v), count(*) FROM t GROUP BY k + 1
SELECT id, (SELECT n + 1 AS k FROM v WHERE k > 4) FROM t
SELECT id, (SELECT v.id AS m FROM (SELECT id FROM v) v WHERE m = 1 LIMIT 1) FROM t
SELECT id, (SELECT w.z + 10 AS n FROM (SELECT id AS z FROM v) w WHERE n = 2 ORDER BY 1 LIMIT 1) FROM t
SELECT id, (SELECT count(*) FROM (SELECT id AS z FROM v) t WHERE t.k = z) FROM t
SELECT v FROM (SELECT k AS v FROM t), v
SELECT k + 1 AS v, to_json(v) FROM v
SELECT v.k FROM (SELECT {'k': 9} AS v FROM v) w, v
SELECT a.b FROM (SELECT {'b': k} AS a FROM v) a
SELECT (SELECT to_json(v)) FROM v
SELECT to_json(v), count(*) FROM v GROUP BY v
SELECT t.k FROM t JOIN u ON t.k = u.k AND t.k = u.x GROUP BY u.x, t.k
SELECT k, count(*) FROM (SELECT k FROM t UNION ALL SELECT k FROM t ORDER BY 1 LIMIT 70) GROUP BY k
SELECT * FROM (SELECT DISTINCT ON (k) k, n FROM t ORDER BY k, id) WHERE n > 1
SELECT * FROM (SELECT k, count(*) c FROM t GROUP BY ROLLUP (k)) WHERE k IS NULL
SELECT * FROM (SELECT id, sum(n) OVER () z FROM t) WHERE id < 3
SELECT id, sum(n) OVER () FROM (FROM t LIMIT 9)
SELECT id, count(*) OVER () FROM (SELECT id FROM t ORDER BY id DESC LIMIT 9) LIMIT 3
SELECT id FROM (FROM t WHERE s = '2') WHERE s::INT = 2
SELECT id FROM t WHERE s = '2' AND s::INT IN (SELECT k FROM u)
SELECT error('no') FROM nothing
SELECT if(id > 100, error('no'), 1) AS z, count(*) FROM t GROUP BY z
SELECT if(id > 100, error('no'), k), count(*) FROM t GROUP BY if(id > 100, error('no'), k)
SELECT quantile_cont(n, 1 / 2), string_agg(s, ',' || ' ' ORDER BY id), 1 / 2 FROM t GROUP BY 1 / 2
SELECT date_trunc('month', d), 'month', strftime(d, '%' || 'Y'), '%' || 'Y' FROM t GROUP BY ALL
SELECT format_type(23, 0), pg_typeof(k), typeof(m), typeof(NULL), typeof(s), hash(k), md5(t::VARCHAR) FROM t
SELECT count(DISTINCT ago(INTERVAL 1 DAY)), count(DISTINCT pg_postmaster_start_time()), count(DISTINCT localtime), count(DISTINCT current_time), count(DISTINCT main.now()), bool_and(ago(INTERVAL 0 DAY) = now()), bool_and(age(d) = age(today(), d)) FROM t
SELECT s, count(DISTINCT x::VARCHAR), count(DISTINCT 1 / x) FROM t WHERE x = 0 GROUP BY s
SELECT count(DISTINCT x::VARCHAR), count(DISTINCT x) FILTER (signbit(x)) FROM t GROUP BY k > 99
SELECT list(DISTINCT DATE '2024-01-01' + i ORDER BY DATE '2024-01-01' + i) FROM (SELECT if(id % 2, INTERVAL 1 MONTH, INTERVAL 30 DAY) AS i FROM t WHERE id < 14)
