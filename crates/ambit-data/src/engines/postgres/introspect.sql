-- The whole schema as one JSON document, in flat lists, so that its cost grows only with its size.
-- A test against an ARRAY lets an index find the rows, where the catalogs also hold thousands of other tenants' tables.
WITH RECURSIVE relations AS (
  SELECT c.oid, c.relkind, c.relname, c.relispartition, c.relhasrules, n.nspname, n.oid AS namespace
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    AND coalesce(obj_description(n.oid, 'pg_namespace'), '') NOT LIKE 'Ambit''s journal%' {scope}
), readable AS (
  SELECT * FROM relations
  WHERE NOT relispartition AND has_schema_privilege(namespace, 'USAGE') AND has_any_column_privilege(oid, 'SELECT')
), triggered (id, is_deferred, only_sets_columns) AS (
  -- A function that has no statement on rows, and calls nothing but the clock, can only set its own row's columns.
  SELECT t.tgrelid, t.tgdeferrable, p.prosrc = 'moddatetime' OR (
    l.lanname = 'plpgsql' AND p.prosrc !~* E'\\m(select|insert|update|delete|merge|truncate|perform|execute|call|table|do)\\M'
    AND regexp_replace(p.prosrc, E'\\m(now|clock_timestamp|timezone|coalesce|row|if|and|or)\\s*[(]', '', 'gi') !~ '[(]'
  )
  FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid JOIN pg_language l ON l.oid = p.prolang
  WHERE t.tgrelid = ANY (ARRAY(SELECT oid FROM relations)) AND NOT t.tgisinternal
  UNION
  SELECT inhparent, is_deferred, only_sets_columns FROM triggered JOIN pg_inherits ON inhrelid = id
), used_types (id) AS (
  SELECT atttypid FROM pg_attribute WHERE attrelid = ANY (ARRAY(SELECT oid FROM readable))
  UNION
  SELECT unnest((SELECT ARRAY[typbasetype, typelem] FROM pg_type WHERE oid = id)) FROM used_types
)
SELECT json_build_object(
  'version', current_setting('server_version_num')::int,
  'defaultSchema', current_schema(),
  'unicode', (
    SELECT collname FROM pg_collation
    WHERE collname IN ('und-x-icu', 'pg_c_utf8', 'C.utf8', 'en_US.utf8') AND getdatabaseencoding() = 'UTF8'
    ORDER BY collname = 'und-x-icu' DESC, collname = 'pg_c_utf8' DESC LIMIT 1
  ),
  'relations', (SELECT coalesce(json_agg(json_build_array(oid::int8, nspname, relname)), '[]') FROM relations),
  'tables', (
    SELECT coalesce(json_agg(json_build_object(
      'id', oid::int8, 'kind', relkind, 'description', obj_description(oid, 'pg_class'),
      'hasHiddenRows', row_security_active(oid), 'isFullyReadable', has_table_privilege(oid, 'SELECT'),
      'hasChildTables', relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = readable.oid),
      'hasTriggers', oid IN (SELECT id FROM triggered),
      'hasDeferredTriggers', oid IN (SELECT id FROM triggered WHERE is_deferred),
      'hasSideEffects', relhasrules OR oid IN (SELECT id FROM triggered WHERE NOT only_sets_columns),
      'signature', {signature}
    )), '[]') FROM readable
  ),
  'triggers', (
    -- A function such as moddatetime sets the columns that its arguments name.
    SELECT coalesce(json_agg(json_build_array(
      t.tgrelid::int8, p.prosrc || ' ' || replace(encode(t.tgargs, 'escape'), E'\\000', ' = ')
    )), '[]') FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid WHERE NOT t.tgisinternal
      AND t.tgrelid = ANY (ARRAY(SELECT oid FROM relations))
  ),
  'columns', (
    SELECT coalesce(json_agg(json_build_object(
      'table', a.attrelid::int8, 'name', a.attname, 'type', a.atttypid::int8, 'modifier', a.atttypmod,
      -- From version 18, old rows may hold null under a constraint that is NOT VALID.
      'isRequired', a.attnotnull AND (a.attrelid, a.attnum) NOT IN (
        SELECT conrelid, conkey[1] FROM pg_constraint
        WHERE contype = 'n' AND NOT convalidated AND conrelid = ANY (ARRAY(SELECT oid FROM readable))
      ),
      'hasDefault', a.atthasdef OR a.attidentity <> '',
      'isGenerated', a.attgenerated <> '' OR a.attidentity = 'a', 'description', d.description
    ) ORDER BY a.attrelid, a.attnum), '[]')
    FROM pg_attribute a
    LEFT JOIN pg_description d ON d.classoid = 'pg_class'::regclass AND d.objoid = a.attrelid AND d.objsubid = a.attnum
    WHERE a.attrelid = ANY (ARRAY(SELECT oid FROM readable))
      AND a.attnum > 0 AND NOT a.attisdropped AND has_column_privilege(a.attrelid, a.attnum, 'SELECT')
  ),
  'types', (
    SELECT coalesce(json_object_agg(t.oid::int8, json_build_object(
      'name', t.typname, 'base', nullif(t.typbasetype, 0)::int8, 'modifier', t.typtypmod,
      'isRequired', t.typnotnull, 'hasDefault', t.typdefault IS NOT NULL,
      'element', CASE WHEN t.typcategory = 'A' THEN nullif(t.typelem, 0)::int8 END,
      'labels', CASE WHEN t.typtype = 'e' THEN (
        SELECT coalesce(json_agg(enumlabel ORDER BY enumsortorder), '[]') FROM pg_enum WHERE enumtypid = t.oid
      ) END
    )), json_build_object()) FROM pg_type t WHERE t.oid = ANY (ARRAY(TABLE used_types))
  ),
  'indexes', (
    SELECT coalesce(json_agg(json_build_object(
      'table', i.indrelid::int8, 'name', c.relname, 'isPrimary', i.indisprimary,
      'isUnique', i.indisunique AND i.indpred IS NULL,
      'columns', (
        SELECT json_agg(a.attname ORDER BY k.position)
        FROM unnest(i.indkey) WITH ORDINALITY k (number, position)
        LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number
        WHERE k.position <= i.indnkeyatts
      )
    ) ORDER BY i.indisprimary DESC, i.indexrelid), '[]')
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indisvalid AND i.indrelid = ANY (ARRAY(SELECT oid FROM readable))
  ),
  'constraints', (
    SELECT coalesce(json_agg(json_build_object(
      'table', k.conrelid::int8, 'name', k.conname,
      'target', coalesce(pg_partition_root(k.confrelid)::oid, k.confrelid)::int8,
      'isOnPartition', coalesce(pg_partition_root(k.confrelid) <> k.confrelid, false),
      'onDelete', k.confdeltype, 'onUpdate', k.confupdtype,
      -- One that is NOT ENFORCED is never validated. Older versions lack the column.
      'isEnforced', k.convalidated OR coalesce(to_jsonb(k) ->> 'conenforced', 'true') = 'true',
      'columns', ARRAY(
        SELECT a.attname FROM unnest(k.conkey) WITH ORDINALITY c (number, position)
        JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = c.number ORDER BY c.position
      ),
      'targetColumns', ARRAY(
        SELECT a.attname FROM unnest(k.confkey) WITH ORDINALITY c (number, position)
        JOIN pg_attribute a ON a.attrelid = k.confrelid AND a.attnum = c.number ORDER BY c.position
      )
    ) ORDER BY k.oid), '[]')
    FROM pg_constraint k WHERE k.contype IN ('f', 'c', 'x') AND k.conparentid = 0
      AND k.conrelid = ANY (ARRAY(SELECT oid FROM relations))
  )
)::text
