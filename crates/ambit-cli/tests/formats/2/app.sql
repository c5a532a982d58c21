CREATE TABLE notes (id INTEGER PRIMARY KEY, account INTEGER NOT NULL, text TEXT);
CREATE INDEX notes_by_account ON notes (account);
INSERT INTO notes VALUES (1, 1, 'Olá'), (2, 2, 'Theirs');
