-- Like version.sql, for the schemas on the search path alone. Each catalog is read through an index, so that the cost
-- does not grow with the number of tenants.
WITH objects AS MATERIALIZED (SELECT {ON_THE_SEARCH_PATH} AS oids)
SELECT concat_ws(' ', current_user, current_schemas(false), count(*), sum(hashtextextended(xmin::text, 0))) FROM (
  SELECT xmin FROM pg_namespace WHERE nspname = ANY (current_schemas(false))
  UNION ALL SELECT xmin FROM pg_class WHERE oid = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = ANY ((TABLE objects)::oid[]) AND attnum > 0
  UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_index WHERE indrelid = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_type WHERE oid = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_proc WHERE oid = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_description WHERE objoid = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_enum WHERE enumtypid = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_inherits WHERE inhparent = ANY ((TABLE objects)::oid[])
  UNION ALL SELECT xmin FROM pg_auth_members
) AS catalog_rows
