-- A value that changes with the role, and with any table, view, column, grant, key, index, trigger, rule, type,
-- function or comment. Every change to a catalog row gives it a new xmin. Built-in objects have oids below 16384.
WITH namespace AS (
  SELECT oid, xmin FROM pg_namespace WHERE nspname !~ '^pg_(toast|temp_)'
), class AS (
  SELECT oid, xmin FROM pg_class WHERE oid >= 16384 AND relnamespace IN (SELECT oid FROM namespace)
)
SELECT concat_ws(' ', current_user, current_schema(), count(*), sum(hashtextextended(xmin::text, 0))) FROM (
  SELECT xmin FROM namespace
  UNION ALL SELECT xmin FROM class
  UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND attrelid IN (SELECT oid FROM class)
  UNION ALL SELECT xmin FROM pg_constraint WHERE oid >= 16384 AND connamespace IN (SELECT oid FROM namespace)
  UNION ALL SELECT xmin FROM pg_index WHERE indexrelid >= 16384 AND indexrelid IN (SELECT oid FROM class)
  UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM class)
  UNION ALL SELECT xmin FROM pg_rewrite WHERE oid >= 16384 AND ev_class IN (SELECT oid FROM class)
  UNION ALL SELECT xmin FROM pg_type WHERE oid >= 16384 AND typnamespace IN (SELECT oid FROM namespace)
  UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384 AND pronamespace IN (SELECT oid FROM namespace)
  UNION ALL SELECT xmin FROM pg_description WHERE objoid >= 16384
  UNION ALL SELECT xmin FROM pg_enum
  UNION ALL SELECT xmin FROM pg_inherits
  UNION ALL SELECT xmin FROM pg_auth_members
) AS catalog_rows
