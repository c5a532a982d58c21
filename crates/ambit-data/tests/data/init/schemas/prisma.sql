-- Document signing, with text keys. A recipient belongs to a document or to a template.
CREATE TABLE "TeamSettings" (id TEXT PRIMARY KEY, "brandName" TEXT); -- by a condition on Team
CREATE TABLE "Team" (id TEXT PRIMARY KEY, name TEXT NOT NULL, "settingsId" TEXT NOT NULL UNIQUE REFERENCES "TeamSettings"); -- by id
CREATE TABLE "User" (id TEXT PRIMARY KEY, name TEXT, "twoFactorSecret" TEXT); -- by a condition on Membership
CREATE TABLE "Account" (id TEXT PRIMARY KEY, "userId" TEXT NOT NULL REFERENCES "User", "providerAccountId" TEXT, refresh_token TEXT); -- personal
CREATE TABLE "Membership" ("teamId" TEXT NOT NULL REFERENCES "Team", "userId" TEXT NOT NULL REFERENCES "User", accepted BOOLEAN NOT NULL, PRIMARY KEY ("teamId", "userId")); -- by teamId
CREATE TABLE "Folder" (id TEXT PRIMARY KEY, "teamId" TEXT NOT NULL REFERENCES "Team", name TEXT); -- by teamId
CREATE TABLE "Document" (id TEXT PRIMARY KEY, "folderId" TEXT REFERENCES "Folder" ON DELETE SET NULL, "teamId" TEXT NOT NULL REFERENCES "Team", title TEXT, "deletedAt" TIMESTAMP); -- by teamId
CREATE TABLE "Template" (id TEXT PRIMARY KEY, "teamId" TEXT NOT NULL REFERENCES "Team", title TEXT); -- by teamId
CREATE TABLE "Recipient" (id TEXT PRIMARY KEY, "documentId" TEXT REFERENCES "Document" ON DELETE CASCADE, "templateId" TEXT REFERENCES "Template" ON DELETE CASCADE, email TEXT, token TEXT); -- by a condition on Document, Template
CREATE TABLE "Signature" (id TEXT PRIMARY KEY, "recipientId" TEXT NOT NULL REFERENCES "Recipient", "typedName" TEXT); -- through Recipient
CREATE TABLE "Label" (id TEXT PRIMARY KEY, "teamId" TEXT NOT NULL REFERENCES "Team"); -- by teamId
CREATE TABLE "_DocumentToLabel" ("A" TEXT NOT NULL REFERENCES "Document", "B" TEXT NOT NULL REFERENCES "Label"); -- through Document
CREATE TABLE "SlackInstallation" (id TEXT PRIMARY KEY, "teamId" TEXT NOT NULL, "botToken" TEXT); -- unconfirmed

INSERT INTO "TeamSettings" VALUES ('s1', 'mine brand'), ('s2', 'hidden');
INSERT INTO "Team" VALUES ('t1', 'mine team', 's1'), ('t2', 'hidden', 's2');
INSERT INTO "User" VALUES ('u1', 'mine user', 'hidden'), ('u2', 'hidden', NULL);
INSERT INTO "Membership" VALUES ('t1', 'u1', TRUE), ('t1', 'u2', FALSE), ('t2', 'u2', TRUE);
INSERT INTO "Folder" VALUES ('f1', 't1', 'mine folder');
INSERT INTO "Document" VALUES ('d1', NULL, 't1', 'mine document', NULL), ('d2', NULL, 't2', 'hidden', NULL), ('d3', 'f1', 't1', 'hidden', '2026-01-01 00:00:00');
INSERT INTO "Template" VALUES ('p1', 't1', 'mine template'), ('p2', 't2', 'hidden');
INSERT INTO "Recipient" VALUES ('r1', 'd1', NULL, 'mine signer', 'hidden'), ('r2', NULL, 'p1', 'mine placeholder', NULL), ('r3', 'd2', NULL, 'hidden', NULL), ('r4', NULL, 'p2', 'hidden', NULL), ('r5', 'd3', NULL, 'hidden', NULL);
INSERT INTO "Signature" VALUES ('g1', 'r1', 'mine signature'), ('g2', 'r3', 'hidden');
INSERT INTO "SlackInstallation" VALUES ('i1', 'T024BE7LD', 'hidden');
