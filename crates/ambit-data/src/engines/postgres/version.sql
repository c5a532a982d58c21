-- A value that changes with the role, and with any table, view, column, grant, key, index, trigger, rule, type,
-- function or comment. Every change to a catalog row gives it a new xmin. Built-in objects have oids below 16384.
-- Temporary objects are left out with NOT IN, which plans much faster than a join. Every write runs this query.
WITH temporary_schema AS (
  SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_(toast_)?temp_'
), temporary_table AS (
  SELECT oid FROM pg_class WHERE oid >= 16384 AND relpersistence = 't'
)
SELECT concat_ws(' ', current_user, current_schema(), count(*), sum(hashtextextended(xmin::text, 0))) FROM (
  SELECT xmin FROM pg_namespace WHERE oid NOT IN (TABLE temporary_schema)
  UNION ALL SELECT xmin FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't'
  UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND attrelid NOT IN (TABLE temporary_table)
  UNION ALL SELECT xmin FROM pg_constraint WHERE oid >= 16384 AND conrelid NOT IN (TABLE temporary_table)
  UNION ALL SELECT xmin FROM pg_index WHERE indexrelid >= 16384 AND indrelid NOT IN (TABLE temporary_table)
  UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid NOT IN (TABLE temporary_table)
  UNION ALL SELECT xmin FROM pg_rewrite WHERE oid >= 16384 AND ev_class NOT IN (TABLE temporary_table)
  UNION ALL SELECT xmin FROM pg_type WHERE oid >= 16384 AND typnamespace NOT IN (TABLE temporary_schema)
  UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384 AND pronamespace NOT IN (TABLE temporary_schema)
  UNION ALL SELECT xmin FROM pg_description WHERE objoid >= 16384
  UNION ALL SELECT xmin FROM pg_enum
  UNION ALL SELECT xmin FROM pg_inherits
  UNION ALL SELECT xmin FROM pg_auth_members
) AS catalog_rows
