-- Enough invoices for a chart, with numbers, and a date to move.
ALTER TABLE invoices ADD number TEXT;
ALTER TABLE invoices ADD due_on DATE;
INSERT INTO invoices (id, account_id, issued_on) VALUES
  (5, 1, '2026-03-31'), (6, 1, '2026-04-30'), (7, 1, '2026-05-31'), (8, 1, '2026-06-30');
UPDATE invoices SET number = printf('INV-%03d', id), due_on = date(issued_on, '+14 days');
INSERT INTO invoice_lines (invoice_id, product_id, amount) VALUES
  (5, 1, 19.90), (5, 2, 4.60), (5, 3, 25.00), (6, 1, 29.90), (6, 2, 5.20),
  (7, 1, 29.90), (7, 2, 6.10), (7, 3, 40.00), (8, 1, 49.90), (8, 2, 7.40);
