-- One query a line: PIVOT, UNPIVOT, SUMMARIZE, COLUMNS, structs and recursion. Names and types are compared too.
PIVOT t ON s USING sum(n) GROUP BY k
PIVOT (SELECT k, s, n FROM t) ON k USING sum(n), count(*) AS c
PIVOT v ON s
PIVOT_WIDER t ON k, s || 'x' USING count(n) GROUP BY d ORDER BY d LIMIT 3
PIVOT t ON (k, n) USING max(id) GROUP BY s
PIVOT t ON k + 1 IN (1, 2) USING min(id) GROUP BY s
PIVOT t ON k IN (1, NULL, '2', 1.0, -1 AS minus), s USING coalesce(sum(n), 5) AS total GROUP BY d
PIVOT t ON s IN (a, ab, 'it''s'), d IN (DATE '2024-01-01') USING median(n), count(DISTINCT x) GROUP BY K
PIVOT t ON k IN (SELECT DISTINCT k FROM v ORDER BY k DESC) USING sum(n) FILTER (WHERE id > 9) GROUP BY s
PIVOT (SELECT x, m FROM t) ON x USING avg(m)
PIVOT (SELECT k, n FROM nothing) ON k IN (1) USING count(n), sum(n)
PIVOT (SELECT k, s FROM t WHERE id > 100) ON k
PIVOT (SELECT k, NULL::INT AS z, n FROM t) ON z, k USING sum(n) GROUP BY k
PIVOT (SELECT id, k FROM t) a JOIN (SELECT id, s FROM u) b USING (id) CROSS JOIN (SELECT 1 AS one) ON s USING max(id) GROUP BY k
FROM t PIVOT (sum(n) FOR k IN (0, 1) s IN ('a', '' AS empty) GROUP BY d)
FROM t PIVOT (list(id ORDER BY id) AS ids FOR (k, s) IN ((0, 'a'), (1, 'A') AS other) GROUP BY d) AS p(day) WHERE p.day > '2024-02-01'
FROM v JOIN (SELECT k, s FROM t) PIVOT (count(*) FOR s IN ('a')) p ON v.k = p.k, (PIVOT u ON s GROUP BY k) q WHERE q.k = p.k
WITH c AS (SELECT k, s, n FROM t WHERE n > 0), p AS (PIVOT c ON k USING sum(n)) SELECT q."1", p.s FROM p JOIN p q USING (s)
WITH c AS (FROM t WHERE k < 2) PIVOT c ON k USING sum(n) GROUP BY s
PIVOT (UNPIVOT (PIVOT t ON k USING sum(n) GROUP BY s) ON COLUMNS(* EXCLUDE s)) ON s USING sum(value)
SELECT id FROM v WHERE k IN (SELECT k FROM (PIVOT t ON s USING sum(n) GROUP BY k) WHERE ab > 0)
(PIVOT t ON s GROUP BY k) UNION ALL BY NAME PIVOT v ON s GROUP BY k
PIVOT (VALUES (1, 'a'), (2, 'b')) x(n, s) ON s USING sum(n)
UNPIVOT t ON k, n
UNPIVOT t ON K, id AS z, (n + 1) INTO NAME a VALUE b
PIVOT_LONGER t ON (k, n), (id, n) AS z INTO NAME a VALUE b, c
UNPIVOT t ON COLUMNS(* EXCLUDE (s, d))
UNPIVOT t ON * EXCLUDE (s, d, id)
UNPIVOT t ON COLUMNS('^[kd]$')::VARCHAR, s
UNPIVOT v ON 'k', v.n
FROM t UNPIVOT INCLUDE NULLS (id FOR s IN (k AS 'x', n)) AS q
SELECT name, sum(value) FROM (UNPIVOT t ON x, m) WHERE name <> 'k' AND k > 0 GROUP BY name
SELECT count(*) FROM t UNPIVOT (a FOR b IN (k, n))
SELECT * EXCLUDE (avg, std, q25, q50, q75), round(TRY_CAST(avg AS DOUBLE), 3), round(std::DOUBLE, 3) FROM (SUMMARIZE t)
SUMMARIZE nothing
SUMMARIZE SELECT s, d, k, [n] AS l, k FROM u WHERE k = 1
WITH c AS (SUMMARIZE SELECT k, count(*) FROM t GROUP BY k) SELECT column_name, max, q50 FROM c WHERE count > 0
SELECT column_name, column_type FROM (DESCRIBE SELECT *, k + 1.5 FROM t)
SELECT approx_count_distinct(id), approx_count_distinct(s) FILTER (WHERE k > 0), approx_quantile(id, 0.5), avg(d) FROM t
SELECT COLUMNS('^[kn]$') + 1, COLUMNS(['s', 'ID']), COLUMNS(lambda c: c LIKE 'm%') FROM t
SELECT min(COLUMNS(*)), max(COLUMNS('^(.)(d)')) AS "\2_\1_\0" FROM t
SELECT s, sum(COLUMNS(* EXCLUDE (s, d, x))) AS "sum_\0" FROM t GROUP BY ALL
SELECT COLUMNS(* REPLACE (k + 1 AS k) RENAME (n AS z))::VARCHAR, COLUMNS(* REPLACE (k + 1 AS k) RENAME (n AS z)) FROM v
SELECT COLUMNS(u.* EXCLUDE (s, d)) + COLUMNS(u.* EXCLUDE (s, d)) FROM t JOIN u ON t.id = u.id
SELECT COLUMNS('^[kn]$') FROM t JOIN u USING (k)
SELECT id FROM t WHERE COLUMNS('^[kn]$') > 0 ORDER BY COLUMNS(['k', 'n']) DESC, id
SELECT -COLUMNS('^(id|n)$') FROM t ORDER BY id
SELECT DISTINCT ON (COLUMNS('^[ks]$')) k, s, id FROM t ORDER BY id
SELECT coalesce(*COLUMNS('^[kn]$')) AS a, [*COLUMNS(['k', 'n'])] AS b, struct_pack(*COLUMNS('^[ks]$')) AS c, greatest(UNPACK(COLUMNS('^[kn]$') + 1)) AS e, 1 IN (*COLUMNS('^[kn]$')) AS f FROM t
SELECT id, sum(COLUMNS('^[kn]$')) OVER (PARTITION BY s ORDER BY id), (SELECT max(COLUMNS('^k$')) FROM v) FROM t
SELECT * LIKE 'k%', * EXCLUDE (k) NOT LIKE '_', * ILIKE 'N' AS "\0_x", * SIMILAR TO '(i)d' AS "\1", * GLOB '[sx]', * NOT SIMILAR TO '.' FROM t
SELECT COLUMNS('^k$') FROM t UNION SELECT n FROM u ORDER BY COLUMNS('k')
SELECT p.*, id, p.* EXCLUDE (b), p.* REPLACE (1 AS a), p.* RENAME (a AS z), COLUMNS(p.*) IS NULL FROM (SELECT id, if(k > 0, {'a': k, 'b': {'c': s}}, NULL) AS p FROM t)
SELECT id, (SELECT max(a) FROM (SELECT p.*)) AS top FROM (SELECT id, {'a': k} AS p FROM t)
SELECT unnest(p), unnest(p, recursive := true), unnest(p, recursive := true, keep_parent_names := true) FROM (SELECT {'a': k, 'b': {'c': s, 'l': [n]}} AS p FROM t)
SELECT id, unnest([p, NULL], recursive := true), unnest([[p]], max_depth := 2), unnest([[p]], max_depth := 3), unnest((k, n)) FROM (SELECT *, {'a': k, 'b': {'c': s}} AS p FROM t)
SELECT unnest({'a': k}), unnest([{'a': n}]), unnest([[1, k]], recursive := true) FROM v
SELECT unnest({'a': -id, 'b': id % 2}), k FROM t ORDER BY 2, 3, 1
SELECT unnest({'n': -id, 'b': 1}) AS z, k FROM t ORDER BY #2, n, z
SELECT unnest({'top': max(id), 'k': k}), k FROM t GROUP BY 2
SELECT unnest(arg_max({'id': id, 's': s}, id)) FROM t GROUP BY k
SELECT unnest((SELECT [max(k), t.id] FROM v)), unnest([sum(k) OVER ()]) FROM t
SELECT y FROM (SELECT unnest({'a': k, 'b': n}), id FROM t) q(x, y)
SELECT unnest({'a': k, 'b': n}) FROM t UNION SELECT 5, 6
SELECT unnest(e) FROM t, unnest([{'a': k}, {'a': n}]) x(e)
WITH RECURSIVE c(a) AS (SELECT 1 UNION ALL SELECT a + 1.5 FROM c WHERE a < 5) FROM c
WITH RECURSIVE c AS (SELECT id, 0 AS depth, [id] AS path FROM t WHERE id < 2 AND id > 0 UNION ALL SELECT t.id, depth + 1, list_append(path, t.id) FROM t JOIN c ON t.id // 3 = c.id) FROM c
WITH RECURSIVE c(id, up) AS (SELECT id, id FROM t UNION ALL SELECT c.id, t.id // 4 FROM c JOIN t ON t.id = up WHERE up > 0) SELECT id, count(*) FROM c GROUP BY id
WITH RECURSIVE c(a, b) AS (SELECT k, n FROM t UNION SELECT a, n FROM c JOIN u ON b = k) FROM c
WITH RECURSIVE c(a) AS (SELECT n FROM v UNION SELECT DISTINCT n FROM c, t WHERE a = k) SELECT x.a, y.a FROM c x JOIN c y ON x.a < y.a
WITH RECURSIVE c(a, b) AS (SELECT id, id + 1 FROM u WHERE id < 8 UNION SELECT x.a, y.b FROM c x JOIN c y ON x.b = y.a) FROM c
WITH RECURSIVE c(a, i) AS (SELECT k, 0 FROM t UNION ALL SELECT sum(a) + 1, max(i) + 1 FROM c HAVING max(i) < 3) FROM c
WITH RECURSIVE c(a) AS (SELECT k FROM nothing UNION ALL SELECT count(*) FROM c HAVING count(*) = 0) FROM c
WITH RECURSIVE c(a) AS (SELECT k FROM nothing UNION ALL SELECT a + 1 FROM c) FROM c
WITH RECURSIVE c(a) AS (SELECT id FROM v UNION ALL (SELECT a + 9 FROM c WHERE a < 20 UNION ALL SELECT id + 20 FROM u WHERE id IN (FROM c) AND id < 5)) FROM c
WITH RECURSIVE c(a, s) AS (SELECT id, s FROM v UNION ALL SELECT a + 20, (SELECT max(s) FROM t WHERE t.id = a) FROM c LEFT JOIN u ON u.id = a WHERE NOT EXISTS (FROM v WHERE v.id = a - 41) AND a < 50) FROM c
WITH RECURSIVE e AS (SELECT k, max(n) AS n FROM t GROUP BY k), c(a) AS (SELECT k FROM e UNION SELECT n - 1 FROM c JOIN e ON a = k) SELECT count(*), min(a) FROM c WHERE a <> 1
WITH RECURSIVE v AS (SELECT id, {'n': 1} AS p FROM v UNION ALL SELECT id, {'n': n + 1} FROM (SELECT id, p.* FROM v) WHERE n < 3) FROM v
WITH RECURSIVE c(a) AS (SELECT k FROM v UNION ALL SELECT 1.5), e(a) AS (FROM c UNION SELECT a + 2 FROM e WHERE a < 5) FROM e
WITH RECURSIVE c(a) AS (SELECT id FROM v UNION (WITH RECURSIVE e(b) AS (FROM c UNION SELECT b + 7 FROM e JOIN u ON b = id WHERE b < 9) SELECT b * 2 FROM e WHERE b < 12)) FROM c
SELECT id, (WITH RECURSIVE c(a) AS (SELECT t.id UNION ALL SELECT u.id // 2 FROM c JOIN u ON u.id = a WHERE a > 0) SELECT count(*) FROM c) AS depth FROM t
WITH RECURSIVE c(a, m, d, i) AS (SELECT id::HUGEINT, m, d, INTERVAL 1 DAY FROM v UNION SELECT a + 9, c.m + 1, c.d + 1, i * 2 FROM c JOIN u ON a = id) FROM c
WITH RECURSIVE c(a) AS (SELECT id FROM v UNION ALL SELECT a + 10 FROM c JOIN u ON a = id) PIVOT c ON a // 10
WITH RECURSIVE c(a) AS (SELECT 1 UNION ALL SELECT a + 1 FROM c) FROM c LIMIT 3
FROM t ORDER BY id LIMIT (SELECT count(*) FROM v) OFFSET (SELECT NULL)
FROM t ORDER BY id LIMIT 15% OFFSET 2
SELECT count(*) FROM (FROM u USING SAMPLE reservoir(50%))
FROM range((SELECT max(id) FROM v)), (VALUES ((SELECT min(s) FROM t), 1), ('z', (SELECT 2))) x
WITH t AS (FROM v) SELECT main.t.k FROM main.t WHERE id NOT IN (SELECT id FROM t)
SELECT k FROM memory.main.v
WITH RECURSIVE a(i) AS (SELECT id FROM v UNION SELECT i + 9 FROM a JOIN u ON i = id), b(j) AS (FROM a UNION ALL SELECT j + 30 FROM b JOIN a ON j = i) SELECT j, count(i) FROM b LEFT JOIN a ON i = j GROUP BY j
WITH RECURSIVE c(a, r) AS (SELECT id, 0::BIGINT FROM v UNION ALL (SELECT id + 4, rank() OVER (ORDER BY id) FROM u JOIN c ON id = a ORDER BY 1 LIMIT 3)) FROM c
WITH RECURSIVE c(a) AS (SELECT id FROM v UNION ALL (SELECT a + 5 FROM c WHERE a < 30 EXCEPT SELECT id FROM u WHERE k = 1)) FROM c
WITH RECURSIVE c(a) AS (SELECT id FROM v UNION SELECT u.id FROM u WHERE EXISTS (FROM c WHERE u.id = a + 6)) FROM t WHERE id IN (FROM c)
WITH RECURSIVE c(a) AS (SELECT id FROM v UNION ALL SELECT e FROM c, unnest([a + 10, a + 11]) x(e) WHERE a < 20) FROM c
WITH RECURSIVE c(a) AS (SELECT id FROM v UNION SELECT coalesce(u.id + 5, -1) FROM u RIGHT JOIN c ON u.id = a) FROM c
WITH RECURSIVE c(a) AS (WITH w AS (FROM v) SELECT id FROM w UNION ALL SELECT a + w.id + 9 FROM c, w WHERE a < 10) SELECT * FROM (SUMMARIZE SELECT a::VARCHAR FROM c)
SELECT id, (SELECT sum(value) FROM (UNPIVOT (SELECT t.k, t.n) ON k, n)) AS total FROM t
SELECT v.id, p.* FROM v, (FROM (SELECT s, n FROM t WHERE t.k = v.k) PIVOT (sum(n) FOR s IN ('a', 'ab'))) p
SELECT k, max(COLUMNS('^[nx]$')) FROM t GROUP BY k ORDER BY max(COLUMNS('^[nx]$')), k
SELECT CASE WHEN COLUMNS('^[kn]$') BETWEEN 0 AND 2 THEN list_transform([1], lambda y: y + COLUMNS('^[kn]$')) END FROM t
SELECT id FROM t WHERE COLUMNS('^[kn]$') IN (SELECT k FROM v) AND id > 2
SELECT k, count(*) FROM (SELECT p.* FROM (SELECT {'k': k, 'Odd name': s} AS p FROM t)) GROUP BY ALL
SELECT p.*, count(*) FROM (SELECT {'a': k, 'b': s} AS p FROM t) GROUP BY ALL
PIVOT (SELECT k, if(k > 0, 'a', 'A') AS s, n FROM t) ON s USING sum(n)
PIVOT t ON k > 0 USING arg_max(s, id), string_agg(s, '' ORDER BY id) AS joined GROUP BY d
SELECT * FROM (PIVOT t ON year(d), month(d) USING sum(m) GROUP BY s) WHERE "2024_1" > 0
