-- A table's check constraints, and its policies with their functions and roles if row-level security is on.
WITH target AS (
  SELECT oid, relrowsecurity FROM pg_class WHERE oid = {table}::text::regclass
), policies AS (
  SELECT p.oid, p.polrelid, p.polqual, p.polwithcheck, p.polroles
  FROM target LEFT JOIN pg_policy p ON p.polrelid = target.oid WHERE target.relrowsecurity
)
SELECT 'check', pg_get_constraintdef(k.oid) FROM pg_constraint k JOIN target ON k.conrelid = target.oid WHERE k.contype = 'c'
UNION ALL
SELECT 'policy', concat_ws(' ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM policies
UNION ALL
SELECT 'policy', f.prosrc FROM policies p
JOIN pg_depend d ON d.classid = 'pg_policy'::regclass AND d.objid = p.oid AND d.refclassid = 'pg_proc'::regclass
JOIN pg_proc f ON f.oid = d.refobjid
UNION ALL
SELECT 'role', r.rolname::text FROM policies p JOIN pg_roles r ON r.oid = ANY (p.polroles)
