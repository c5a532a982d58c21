set_config('TimeZone', {zone}, true),
set_config('bytea_output', 'hex', true),
set_config('jit', 'off', true),
set_config('max_parallel_workers_per_gather', '0', true),
set_config('{room_setting}', '{room}', true),
CASE WHEN current_setting('is_superuser') = 'on' AND current_setting('temp_file_limit') = '-1'
  THEN set_config('temp_file_limit', '{temp_file_kib}', true)
END,
CASE WHEN (SELECT max(oid) FROM pg_operator) >= 16384 THEN set_config('search_path', pg_catalog.array_to_string(ARRAY(
  SELECT quote_ident(name)
  FROM unnest(current_schemas(false)) AS name
  WHERE NOT EXISTS (
    SELECT FROM pg_operator AS defined
    WHERE defined.oid >= 16384
      AND defined.oprnamespace = quote_ident(name)::regnamespace
      AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_operator'::regclass AND objid = defined.oid AND deptype = 'e'
      )
  )
), ','), true) END
