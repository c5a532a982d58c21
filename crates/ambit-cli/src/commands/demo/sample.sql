-- A small invoicing service, with two of its customers.
CREATE TABLE accounts (id INTEGER PRIMARY KEY, name TEXT NOT NULL, api_token TEXT);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE invoices (id INTEGER PRIMARY KEY, account_id INTEGER NOT NULL REFERENCES accounts, issued_on DATE NOT NULL);
CREATE TABLE invoice_lines (
  id INTEGER PRIMARY KEY,
  invoice_id INTEGER NOT NULL REFERENCES invoices,
  product_id INTEGER NOT NULL REFERENCES products,
  amount NUMERIC(10, 2) NOT NULL
);
CREATE TABLE payroll (id INTEGER PRIMARY KEY, position TEXT NOT NULL, salary NUMERIC(10, 2) NOT NULL);
CREATE INDEX invoices_by_account ON invoices (account_id);
CREATE INDEX lines_by_invoice ON invoice_lines (invoice_id);

INSERT INTO accounts VALUES (1, 'Sample Bakery', 'not-a-real-token-1'), (2, 'Sample Garage', 'not-a-real-token-2');
INSERT INTO products VALUES (1, 'Hosting'), (2, 'Backups'), (3, 'Support');
INSERT INTO invoices VALUES (1, 1, '2026-01-31'), (2, 2, '2026-01-31'), (3, 1, '2026-02-28'), (4, 2, '2026-02-28');
INSERT INTO invoice_lines (invoice_id, product_id, amount) VALUES
  (1, 1, 19.90), (1, 2, 4.10), (3, 1, 19.90), (3, 2, 4.20),
  (2, 1, 149.00), (2, 3, 80.00), (4, 1, 149.00), (4, 3, 120.50);
INSERT INTO payroll VALUES (1, 'Engineer', 5200.00);
