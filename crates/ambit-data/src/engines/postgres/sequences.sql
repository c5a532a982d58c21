-- Looks up the names that one piece of SQL mentions. They come as JSON, with the role that runs the SQL, or
-- null for the current one. Each row is either a missing grant, or more SQL that the piece causes to run.
WITH named AS (
  SELECT m.*, coalesce({role}::text, current_user) AS role, parts[cardinality(parts)] AS object, parts[cardinality(parts) - 1] AS namespace
  FROM jsonb_to_recordset({mentions}::jsonb) AS m (action text, name text, columns text[], is_certain bool), parse_ident(name) AS parts
), mention AS (
  -- The schemas to look in, because thousands of tenants may have a table of the same name.
  SELECT *, ARRAY(
    SELECT oid FROM pg_namespace
    WHERE nspname = ANY (CASE WHEN namespace IS NULL THEN current_schemas(true) ELSE ARRAY[namespace::name] END)
  ) AS schemas FROM named
), relation AS (
  -- The LIMIT keeps this a lookup in the index. As a join, it would scan every tenant's tables.
  SELECT * FROM mention, LATERAL (
    SELECT oid, relkind FROM pg_class
    WHERE relname = object::name AND relnamespace = ANY (schemas) AND (namespace IS NOT NULL OR pg_table_is_visible(oid)) LIMIT 1
  ) AS found
), called AS (
  -- Without the arguments' types, any of several overloads could be the one that runs.
  SELECT p.oid, role, is_certain AND count(*) OVER (PARTITION BY name, is_certain) = 1 AS is_certain
  FROM (SELECT DISTINCT name, role, object, namespace, schemas, is_certain FROM mention WHERE action = 'call') AS calls
  JOIN pg_proc p ON p.proname = object::name AND p.pronamespace = ANY (schemas)
  WHERE namespace IS NOT NULL OR pg_function_is_visible(p.oid)
  UNION ALL
  SELECT t.tgfoid, role, is_certain AND t.tgqual IS NULL AND cardinality(t.tgattr::int2[]) = 0
  FROM relation JOIN pg_trigger t ON t.tgrelid = relation.oid AND NOT t.tgisinternal AND t.tgenabled IN ('O', 'A')
  WHERE t.tgtype & CASE action WHEN 'insert' THEN 4 WHEN 'delete' THEN 8 WHEN 'update' THEN 16 END <> 0
)
SELECT 'grant', CASE action WHEN 'setval' THEN 'UPDATE' ELSE 'USAGE' END || ' ON SEQUENCE ' || oid::regclass::text, role, is_certain::int::int8
FROM relation
WHERE CASE WHEN relkind = 'S' THEN NOT has_sequence_privilege(
  role, oid, CASE action WHEN 'nextval' THEN 'USAGE, UPDATE' WHEN 'currval' THEN 'USAGE, SELECT' WHEN 'setval' THEN 'UPDATE' END
) END
UNION ALL
-- A function with a BEGIN ATOMIC or RETURN body has no source text.
SELECT 'sql', coalesce(nullif(p.prosrc, ''), pg_get_functiondef(p.oid)),
  CASE WHEN p.prosecdef THEN pg_get_userbyid(p.proowner)::text ELSE role END, is_certain::int::int8
FROM called JOIN pg_proc p ON p.oid = called.oid JOIN pg_language l ON l.oid = p.prolang
WHERE l.lanname IN ('sql', 'plpgsql') AND p.pronamespace <> 'pg_catalog'::regnamespace
UNION ALL
-- The defaults of the columns that an INSERT leaves out. An identity column has none, and needs no grant.
SELECT 'sql', coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0)), role, (is_certain AND columns IS NOT NULL)::int::int8
FROM relation
JOIN pg_attribute a ON a.attrelid = relation.oid AND a.attnum > 0 AND a.attname <> ALL (coalesce(columns, ARRAY[]::text[]))
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
WHERE action = 'insert' AND (d.oid IS NOT NULL OR t.typdefaultbin IS NOT NULL)
UNION ALL
SELECT 'sql', substring(pg_get_ruledef(r.oid) FROM '\sDO\s.*'), role, (is_certain AND r.ev_qual::text = '<>')::int::int8
FROM relation JOIN pg_rewrite r ON r.ev_class = relation.oid AND r.ev_enabled IN ('O', 'A')
WHERE r.ev_type::text = CASE action WHEN 'update' THEN '2' WHEN 'insert' THEN '3' WHEN 'delete' THEN '4' END
