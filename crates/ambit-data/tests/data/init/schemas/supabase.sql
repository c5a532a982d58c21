-- Users in a schema of their own, UUID keys, and row-level security. A built-in role stands in for `authenticated`.
CREATE SCHEMA auth;
CREATE FUNCTION auth.uid() RETURNS uuid LANGUAGE sql STABLE AS $$ SELECT current_setting('request.jwt.claim.sub', true)::uuid $$;
CREATE FUNCTION id(n int) RETURNS uuid LANGUAGE sql AS $$ SELECT lpad(n::text, 32, '0')::uuid $$;
CREATE TABLE auth.users (id uuid PRIMARY KEY, email text, encrypted_password text, raw_user_meta_data jsonb); -- by a condition on members
CREATE TABLE auth.refresh_tokens (id bigint PRIMARY KEY, token text, user_id uuid REFERENCES auth.users); -- personal
CREATE TABLE profiles (id uuid PRIMARY KEY REFERENCES auth.users, full_name text); -- by a condition on members
CREATE TABLE organizations (id uuid PRIMARY KEY, name text, created_by uuid REFERENCES auth.users); -- by id
CREATE TABLE members (org_id uuid REFERENCES organizations, user_id uuid REFERENCES auth.users, role text, PRIMARY KEY (org_id, user_id)); -- by org_id
CREATE TABLE projects (id uuid PRIMARY KEY, org_id uuid NOT NULL, name text); -- by org_id
CREATE TABLE tasks (id uuid PRIMARY KEY, project uuid NOT NULL REFERENCES projects, assignee uuid REFERENCES profiles, title text); -- through projects
CREATE TABLE prices (id text PRIMARY KEY, unit_amount bigint); -- withheld
ALTER TABLE projects ENABLE ROW LEVEL SECURITY;
ALTER TABLE tasks ENABLE ROW LEVEL SECURITY;
CREATE POLICY of_org ON projects TO pg_monitor USING (org_id = current_setting('app.current_org')::uuid);
CREATE POLICY own ON tasks TO pg_monitor USING (assignee = auth.uid());

INSERT INTO auth.users VALUES (id(1), 'mine email', 'hidden', '{"a": "hidden"}'), (id(2), 'hidden', 'hidden', NULL);
INSERT INTO profiles VALUES (id(1), 'mine profile'), (id(2), 'hidden');
INSERT INTO organizations VALUES (id(1), 'mine org', id(2)), (id(2), 'hidden', id(2));
INSERT INTO members VALUES (id(1), id(1), 'owner'), (id(2), id(2), 'owner');
INSERT INTO projects VALUES (id(1), id(2), 'hidden'), (id(2), id(1), 'mine project');
INSERT INTO tasks VALUES (id(1), id(1), id(1), 'hidden'), (id(2), id(2), NULL, 'mine task');
