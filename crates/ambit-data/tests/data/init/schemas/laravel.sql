-- Projects in teams. A team's owner has no row in the pivot table, and `current_team_id` is only where a user last was.
CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(255), password VARCHAR(255), remember_token VARCHAR(100), current_team_id BIGINT); -- by a condition on team_user, teams
CREATE TABLE teams (id BIGINT PRIMARY KEY, user_id BIGINT NOT NULL, name VARCHAR(255)); -- by id
CREATE TABLE team_user (id BIGINT PRIMARY KEY, team_id BIGINT NOT NULL, user_id BIGINT NOT NULL, role VARCHAR(255)); -- by team_id
CREATE TABLE sessions (id VARCHAR(255) PRIMARY KEY, user_id BIGINT, payload TEXT); -- personal
CREATE TABLE settings (id BIGINT PRIMARY KEY, team_id BIGINT NOT NULL, name VARCHAR(255), value TEXT); -- by team_id
CREATE TABLE people (id BIGINT PRIMARY KEY, team_id BIGINT NOT NULL, first_name VARCHAR(255), last_name VARCHAR(255), deleted_at TIMESTAMP); -- by team_id
CREATE TABLE addresses (id BIGINT PRIMARY KEY, person_id BIGINT NOT NULL, street VARCHAR(255)); -- through people
CREATE TABLE projects (id BIGINT PRIMARY KEY, team_id BIGINT NOT NULL, name VARCHAR(255)); -- by team_id
CREATE TABLE person_project (project_id BIGINT NOT NULL, person_id BIGINT NOT NULL); -- through people
CREATE TABLE comments (id BIGINT PRIMARY KEY, commentable_type VARCHAR(255) NOT NULL, commentable_id BIGINT NOT NULL, body TEXT); -- by a condition on people, projects
CREATE TABLE failed_jobs (id BIGINT PRIMARY KEY, payload TEXT, exception TEXT); -- withheld

INSERT INTO users VALUES (1, 'mine owner', 'hidden', 'hidden', 2), (2, 'mine member', 'hidden', NULL, NULL), (3, 'hidden', 'hidden', NULL, 1);
INSERT INTO teams VALUES (1, 1, 'mine team'), (2, 3, 'hidden');
INSERT INTO team_user VALUES (1, 1, 2, 'editor'), (2, 2, 1, 'editor');
INSERT INTO sessions VALUES ('hidden', 1, 'hidden');
INSERT INTO settings VALUES (1, 1, 'mine setting', 'hidden');
INSERT INTO people VALUES (1, 2, 'hidden', NULL, NULL), (2, 1, 'mine person', NULL, NULL), (3, 1, 'hidden', NULL, '2026-01-01 00:00:00');
INSERT INTO addresses VALUES (1, 1, 'hidden'), (2, 2, 'mine street');
INSERT INTO projects VALUES (1, 1, 'mine project'), (2, 2, 'hidden');
INSERT INTO person_project VALUES (1, 2), (2, 1);
INSERT INTO comments VALUES (1, 'App\Models\Project', 1, 'mine comment'), (2, 'App\Models\Person', 1, 'hidden'), (3, 'App\Models\Project', 2, 'hidden');
