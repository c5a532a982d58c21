-- For a role and each of the tables, the reason why row-level security would not apply, if there is one.
SELECT r.rolname::text, c.oid::regclass::text, CASE
  WHEN NOT pg_has_role(r.oid, 'MEMBER') THEN 'foreign'
  WHEN r.rolsuper OR r.rolbypassrls THEN 'bypass'
  WHEN c.relkind IN ('r', 'p') AND NOT c.relrowsecurity THEN 'off'
  WHEN c.relkind IN ('r', 'p') AND pg_has_role(r.oid, c.relowner, 'USAGE') AND NOT c.relforcerowsecurity THEN 'owner'
  WHEN c.relkind NOT IN ('r', 'p')
    AND NOT coalesce(c.reloptions && ARRAY['security_invoker=true', 'security_invoker=on'], false) THEN 'view'
  ELSE '' END
FROM pg_roles r, pg_class c
WHERE r.rolname = coalesce({role}::text, current_user) AND c.oid = ANY ({tables}::text[]::regclass[])
ORDER BY 2
