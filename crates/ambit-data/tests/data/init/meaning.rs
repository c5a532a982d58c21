//! Titles, money and labels.

use std::fs;

use ambit_data::init::Choices;

use crate::{
    engines::{DatabaseKind, Db, on_every_engine},
    support::App,
};

on_every_engine!(titles_money_and_labels_come_from_the_schema);

/// The lines of the configuration that give a meaning. It is also checked against the schema.
async fn meanings(db: Db, choices: Choices) -> String {
    let text = db.proposal(&choices).await.unwrap().to_toml(&db.url);
    App::chosen(db, &choices).await;
    let lines =
        text.lines().filter(|line| ["title", "money", "labels"].iter().any(|key| line.starts_with(key)));
    lines.map(|line| format!("\n{line}")).collect()
}

async fn titles_money_and_labels_come_from_the_schema(kind: DatabaseKind) {
    let mut sql = "CREATE TABLE invoices (
            id INTEGER PRIMARY KEY, number TEXT, total_cents INTEGER, total_currency TEXT, fee_in_cents BIGINT,
            unit_price NUMERIC(8, 2), total NUMERIC(8, 2), amount INTEGER,
            status INTEGER CHECK (status IN (0, 1, 2)), -- 0 = draft, 1: past due; 2 => paid
            priority INTEGER, -- low (1), high (2)
            term INTEGER, -- 30 = net thirty
            channel VARCHAR(10) CHECK (channel IS NULL OR channel IN ('web', 'it''s post')),
            kind TEXT, CHECK (kind IN ('bill', 'credit') OR total IS NULL)
        );
        CREATE TABLE people (id INTEGER PRIMARY KEY, first_name TEXT, last_name TEXT, email TEXT);"
        .to_owned();
    if matches!(kind, DatabaseKind::Postgres) {
        sql += "COMMENT ON COLUMN invoices.status IS '0 = draft, 1: past due; 2 => paid';
            COMMENT ON COLUMN invoices.priority IS 'low (1), high (2)'; COMMENT ON COLUMN invoices.term IS '30 = net thirty'";
    }
    if kind.is_mysql() {
        sql += "ALTER TABLE invoices MODIFY status INTEGER COMMENT '0 = draft, 1: past due; 2 => paid',
            MODIFY priority INTEGER COMMENT 'low (1), high (2)', MODIFY term INTEGER COMMENT '30 = net thirty'";
    }
    let expected = r#"
title = "Invoice {number}"
money.total_cents = { scale = 2, currency_field = "total_currency" }
money.fee_in_cents = { scale = 2 }
money.unit_price = { scale = 0 }
money.total = { scale = 0, currency_field = "total_currency" }
labels.status = { 0 = "draft", 1 = "past due", 2 = "paid" }
labels.priority = { 1 = "low", 2 = "high" }
labels.channel = { web = "web", "it's post" = "it's post" }
title = "{first_name} {last_name}""#;
    assert_eq!(meanings(Db::of(kind, &sql), Choices::default()).await, expected);
}

async fn from_project(sql: &str, files: &[(&str, &str)]) -> String {
    let project = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = project.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text.replace('\n', "\r\n")).unwrap();
    }
    meanings(Db::new(sql), Choices { project: Some(project.path().into()), ..Choices::default() }).await
}

#[tokio::test]
async fn labels_come_from_rails_models() {
    let sql = "CREATE TABLE channel_emails (mode INTEGER); CREATE TABLE old_bills (state INTEGER);
        CREATE TABLE tickets (status INTEGER, size INTEGER, tone INTEGER, tier TEXT, lane TEXT, source INTEGER, level INTEGER)";
    let ticket = "class Ticket < ApplicationRecord
  SIZES = [
    :small, # the default
    :large,
  ].freeze
  # enum status: { wrong: 0, wrong_too: 1 }
  enum status: { open: 0, resolved: 1, 'on hold' => 5 }, _prefix: true
  enum :size, SIZES, default: :small
  enum :tone, calm: 0,
              angry: 1, default: 'calm'
  enum :tier, { free: 'f', paid: 'p' }
  enum lane: %w[fast slow].index_by(&:itself)
  enum level: Levels::ALL
end";
    let files = [
        ("app/models/ticket.rb", ticket),
        ("app/models/channel/email.rb", "enum(mode: %i[imap smtp])"),
        ("app/models/bill.rb", "self.table_name = 'old_bills'\nenum :state, [:due, :paid]"),
        ("vendor/gem/app/models/ticket.rb", "enum source: %i[wrong wrong_too]"),
    ];
    let expected = r#"
labels.mode = { 0 = "imap", 1 = "smtp" }
labels.state = { 0 = "due", 1 = "paid" }
labels.status = { 0 = "open", 1 = "resolved", 5 = "on hold" }
labels.size = { 0 = "small", 1 = "large" }
labels.tone = { 0 = "calm", 1 = "angry" }
labels.tier = { f = "free", p = "paid" }"#;
    assert_eq!(from_project(sql, &files).await, expected);
}

#[tokio::test]
async fn labels_come_from_a_prisma_schema() {
    let model = r#"model Booking {
  id     Int     @id @default(autoincrement())
  status Status? @default(OPEN) @map("state")
  /// 0 = guest, 1 = host
  role   Int
  tags   Status[]

  @@map("bookings")
}"#;
    let files = [
        ("prisma/booking.prisma", model),
        ("prisma/enums.prisma", "enum Status {\n  OPEN @map(\"o\")\n  DONE // at last\n\n  @@map(\"s\")\n}"),
    ];
    let expected =
        "\nlabels.state = { o = \"OPEN\", DONE = \"DONE\" }\nlabels.role = { 0 = \"guest\", 1 = \"host\" }";
    assert_eq!(
        from_project("CREATE TABLE bookings (id INTEGER, state TEXT, role INTEGER, tags TEXT)", &files).await,
        expected
    );
}
