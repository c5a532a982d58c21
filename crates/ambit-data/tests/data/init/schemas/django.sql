-- A shop. Each table's name starts with its app's, and one app has `db_constraint=False`.
CREATE TABLE auth_user (id INTEGER PRIMARY KEY, password VARCHAR(128) NOT NULL, username VARCHAR(150) NOT NULL); -- by a condition on orgs_membership
CREATE TABLE auth_group (id INTEGER PRIMARY KEY, name VARCHAR(150) NOT NULL); -- withheld
CREATE TABLE auth_user_groups (id INTEGER PRIMARY KEY, user_id INTEGER NOT NULL REFERENCES auth_user, group_id INTEGER NOT NULL REFERENCES auth_group); -- personal
CREATE TABLE django_session (session_key VARCHAR(40) PRIMARY KEY, session_data TEXT NOT NULL, expire_date TIMESTAMP); -- withheld
CREATE TABLE orgs_organization (id INTEGER PRIMARY KEY, name VARCHAR(100) NOT NULL); -- by id
CREATE TABLE orgs_membership (id INTEGER PRIMARY KEY, organization_id INTEGER NOT NULL REFERENCES orgs_organization, user_id INTEGER NOT NULL REFERENCES auth_user, is_active BOOLEAN NOT NULL); -- by organization_id
CREATE TABLE orgs_invitation (id INTEGER PRIMARY KEY, organization_id INTEGER NOT NULL REFERENCES orgs_organization, user_id INTEGER REFERENCES auth_user, invite_code VARCHAR(40)); -- by organization_id
CREATE TABLE shop_order (id INTEGER PRIMARY KEY, organization_id INTEGER NOT NULL REFERENCES orgs_organization, created_by_id INTEGER NOT NULL REFERENCES auth_user, number VARCHAR(20), is_deleted BOOLEAN NOT NULL); -- by organization_id
CREATE TABLE shop_orderline (id INTEGER PRIMARY KEY, order_id INTEGER NOT NULL REFERENCES shop_order, label VARCHAR(50)); -- through shop_order
CREATE TABLE billing_invoice (id INTEGER PRIMARY KEY, organization_id INTEGER NOT NULL, number VARCHAR(20)); -- by organization_id
CREATE TABLE billing_payment (id INTEGER PRIMARY KEY, invoice_id INTEGER NOT NULL, stripe_order_id INTEGER, memo TEXT); -- through billing_invoice
CREATE TABLE ledger_entry (id INTEGER PRIMARY KEY, payment_id INTEGER NOT NULL, memo TEXT); -- through billing_payment

INSERT INTO auth_user VALUES (1, 'hidden', 'mine user'), (2, 'hidden', 'hidden'), (3, 'hidden', 'hidden');
INSERT INTO orgs_organization VALUES (1, 'mine org'), (2, 'hidden');
INSERT INTO orgs_membership VALUES (1, 1, 1, TRUE), (2, 2, 2, TRUE), (3, 1, 3, FALSE);
INSERT INTO orgs_invitation VALUES (1, 1, 2, 'hidden');
INSERT INTO shop_order VALUES (1, 2, 2, 'hidden', FALSE), (2, 1, 1, 'mine order', FALSE), (3, 1, 1, 'hidden', TRUE);
INSERT INTO shop_orderline VALUES (1, 1, 'hidden'), (2, 2, 'mine line'), (3, 3, 'hidden');
INSERT INTO billing_invoice VALUES (1, 2, 'hidden'), (2, 1, 'mine invoice');
INSERT INTO billing_payment VALUES (1, 2, 1, 'mine payment'), (2, 1, 2, 'hidden');
INSERT INTO ledger_entry VALUES (1, 2, 'hidden'), (2, 1, 'mine entry');
