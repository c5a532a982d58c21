-- Lists what would stop a write: a read-only database, a missing grant on the table, or a rule.
-- A null table asks only about the database, and a null role means the current one.
WITH asked AS (
  SELECT {table}::text::regclass AS target, {verb}::text AS verb, {columns}::text[] AS columns, coalesce({role}::text, current_user) AS role
)
SELECT 'read_only', '' WHERE pg_is_in_recovery() OR current_setting('default_transaction_read_only') = 'on'
UNION ALL
SELECT 'table', verb || ' ON ' || target::text FROM asked
WHERE NOT CASE verb
  WHEN 'DELETE' THEN has_table_privilege(role, target, verb)
  ELSE has_any_column_privilege(role, target, verb)
    AND NOT EXISTS (SELECT FROM unnest(columns) name WHERE NOT has_column_privilege(role, target, name, verb))
END
UNION ALL
-- Ambit's INSERT and UPDATE return their row, which PostgreSQL refuses where an INSTEAD rule returns none.
SELECT 'rule', min(rulename::text) FROM asked
JOIN pg_rewrite r ON r.ev_class = target AND r.is_instead AND r.ev_enabled IN ('O', 'A')
  AND r.ev_type::text = CASE verb WHEN 'UPDATE' THEN '2' WHEN 'INSERT' THEN '3' END
HAVING NOT bool_or(pg_get_ruledef(r.oid) ~ '\mRETURNING\M')

