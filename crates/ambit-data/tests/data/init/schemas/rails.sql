-- A help desk with no foreign keys, and with references that are nullable because nobody said otherwise.
CREATE TABLE accounts (id BIGINT PRIMARY KEY, name VARCHAR NOT NULL); -- by id
CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR, encrypted_password VARCHAR, reset_password_token VARCHAR); -- by a condition on account_users
CREATE TABLE account_users (id BIGINT PRIMARY KEY, account_id BIGINT, user_id BIGINT, inviter_id BIGINT, role INTEGER); -- by account_id
CREATE TABLE notification_settings (id BIGINT PRIMARY KEY, account_id INTEGER, user_id INTEGER, UNIQUE (account_id, user_id)); -- by account_id
CREATE TABLE inboxes (id INTEGER PRIMARY KEY, account_id INTEGER NOT NULL, name VARCHAR, provider_config TEXT); -- by account_id
CREATE TABLE inbox_members (id BIGINT PRIMARY KEY, user_id INTEGER NOT NULL, inbox_id INTEGER NOT NULL); -- through inboxes
CREATE TABLE contacts (id INTEGER PRIMARY KEY, account_id INTEGER NOT NULL, name VARCHAR, discarded_at TIMESTAMP); -- by account_id
CREATE TABLE contact_inboxes (id BIGINT PRIMARY KEY, contact_id BIGINT, inbox_id BIGINT, source_id VARCHAR); -- through contacts
CREATE TABLE messages (id INTEGER PRIMARY KEY, inbox_id INTEGER NOT NULL, sender_type VARCHAR, sender_id BIGINT, content TEXT); -- through inboxes
CREATE TABLE bot_assistants (id BIGINT PRIMARY KEY, account_id BIGINT NOT NULL, name VARCHAR); -- by account_id
CREATE TABLE bot_answers (id BIGINT PRIMARY KEY, assistant_id BIGINT NOT NULL, body TEXT); -- through bot_assistants
CREATE TABLE email_templates (id BIGINT PRIMARY KEY, account_id INTEGER, name VARCHAR); -- by account_id
CREATE TABLE taggings (id BIGINT PRIMARY KEY, taggable_type VARCHAR, taggable_id INTEGER, context VARCHAR); -- by a condition on contacts, inboxes
CREATE TABLE access_tokens (id BIGINT PRIMARY KEY, owner_type VARCHAR, owner_id BIGINT, token VARCHAR); -- polymorphic
CREATE TABLE push_subscriptions (id BIGINT PRIMARY KEY, user_id BIGINT NOT NULL, endpoint VARCHAR); -- personal
CREATE TABLE schema_migrations (version VARCHAR PRIMARY KEY); -- withheld

INSERT INTO accounts VALUES (1, 'mine account'), (2, 'hidden');
INSERT INTO users VALUES (3, 'mine agent', 'hidden', 'hidden'), (4, 'hidden', 'hidden', NULL);
INSERT INTO account_users VALUES (1, 1, 3, 4, 0), (2, 2, 3, NULL, 0), (3, 2, 4, NULL, 1);
INSERT INTO notification_settings VALUES (1, 1, 4);
INSERT INTO inboxes VALUES (1, 2, 'hidden', NULL), (2, 1, 'mine inbox', '{"key":"hidden"}');
INSERT INTO inbox_members VALUES (1, 3, 2), (2, 4, 1);
INSERT INTO contacts VALUES (1, 2, 'hidden', NULL), (2, 1, 'hidden', '2026-01-01 00:00:00'), (3, 1, 'mine contact', NULL);
INSERT INTO contact_inboxes VALUES (1, 3, 2, 'mine source'), (2, 1, 1, 'hidden');
INSERT INTO messages VALUES (1, 2, 'User', 3, 'mine reply'), (2, 2, 'Contact', 3, 'mine question'), (3, 1, NULL, NULL, 'hidden');
INSERT INTO bot_assistants VALUES (1, 2, 'hidden'), (2, 1, 'mine bot');
INSERT INTO bot_answers VALUES (1, 1, 'hidden'), (2, 2, 'mine answer');
INSERT INTO email_templates VALUES (1, NULL, 'hidden'), (2, 1, 'mine template');
INSERT INTO taggings VALUES (1, 'Inbox', 2, 'mine tag'), (2, 'Contact', 3, 'mine other tag'), (3, 'Contact', 2, 'hidden'), (4, 'Inbox', 1, 'hidden');
INSERT INTO access_tokens VALUES (1, 'User', 3, 'hidden'), (2, 'Account', 1, 'hidden');
INSERT INTO push_subscriptions VALUES (1, 3, 'hidden');
