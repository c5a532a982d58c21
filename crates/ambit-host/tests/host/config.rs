use std::fs;

use ambit_host::{Config, Extras, Profile, Purpose, SetupError};

const CLEAN: &str = r#"[database]
url = "sqlite:app.db"

[entities.orders]
tenant = "id"
description = """
Pedidos, já
pagos."""
fields = ["id", "city"]

[[rules]]
effect = "allow"
"#;

/// The entities and warnings, or else every finding, without the folder's name.
async fn load(bytes: impl AsRef<[u8]>) -> Result<Vec<String>, Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let database = rusqlite::Connection::open(folder.path().join("app.db")).unwrap();
    database.execute_batch("CREATE TABLE orders (id INTEGER PRIMARY KEY, city TEXT, \"${x}\" TEXT)").unwrap();
    let file = folder.path().join("ambit.toml");
    fs::write(&file, bytes).unwrap();
    let short = |finding: &ambit_host::Finding| {
        finding.to_string().replace(&format!("{}/", folder.path().display()), "")
    };
    match async {
        Config::read(&file)?.assemble(Purpose::Serving(Profile::Development), &Extras::default()).await
    }
    .await
    {
        Ok(assembly) => {
            Ok(assembly.entities.into_iter().chain(assembly.warnings.iter().map(short)).collect())
        }
        Err(SetupError::Mistakes(findings)) => Err(findings.iter().map(short).collect()),
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test]
async fn every_mistake_is_reported_at_once_with_its_line_and_none_follows_from_another() {
    let text = r#"[store]
url = "mysql://user:hunter2@host/db"
[database]
url = "sqlite:app.db"
timeout_ms = 0
[entities.orders]
tenat = "id"
fields = [
  7,
  "id",
  "cty",
]
[entities.other]
table = "orders"
shared = "yes"
fields = "id"
[[rules]]
effect = "permit"
[[rules]]
efect = "deny"
when = "${AMBIT_TEST_UNSET}"
tools = ["Data_*"]
[[rules]]
roles = ["reader"]
[servr]
"#;
    let expected = [
        "ambit.toml:2: error: store.url: write `sqlite:PATH`, `postgres://USER@HOST/DATABASE` or `memory:`",
        "ambit.toml:5: error: database.timeout_ms: write a whole number above zero",
        "ambit.toml:7: error: entities.orders.tenat: unknown key `tenat`. Did you mean `tenant`?",
        "ambit.toml:9: error: entities.orders.fields[0]: write a string, in quotes",
        "ambit.toml:11: error: entities.orders.fields[2]: table `orders` has no column `cty`. Did you mean `city`?",
        "ambit.toml:15: error: entities.other.shared: write `true` or `false`, without quotes",
        "ambit.toml:16: error: entities.other.fields: write a list, in square brackets",
        "ambit.toml:18: error: rules[0].effect: `permit` is not a choice here. Choose from `allow`, `approve`, `deny`.",
        "ambit.toml:20: error: rules[1].efect: unknown key `efect`. Did you mean `effect`?",
        "ambit.toml:21: error: rules[1].when: the environment variable `AMBIT_TEST_UNSET` is not set",
        "ambit.toml:22: error: rules[1].tools[0]: `Data_*` matches nothing.",
        "ambit.toml:23: error: rules[2]: `effect` is missing",
        "ambit.toml:25: error: servr: unknown key `servr`.",
    ];
    let found = load(text).await.unwrap_err();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| a.starts_with(b)),
        "{found:#?}"
    );
}

#[tokio::test]
async fn each_mistake_of_syntax_has_its_line() {
    let found = load("[database]\nurl = sqlite:app.db\n\n[[rules]]\neffect = 'allow'\neffect = 'deny'\n")
        .await
        .unwrap_err();
    assert!(
        matches!(&found[..], [a, b] if a.starts_with("ambit.toml:2:") && b.starts_with("ambit.toml:6:")),
        "{found:?}"
    );
}

#[tokio::test]
async fn a_file_reads_alike_however_it_was_saved() {
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for saved in [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        windows.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        assert_eq!(load(saved).await, Ok(vec!["orders".into()]));
    }
    let latin1: Vec<_> = CLEAN.chars().map(|character| character as u8).collect();
    assert_eq!(
        load(latin1).await.unwrap_err(),
        ["ambit.toml:7: error: this is not UTF-8; save the file as UTF-8"]
    );
}

#[tokio::test]
async fn strings_read_the_environment_unless_escaped() {
    let found =
        load(CLEAN.replace(r#""city""#, r#""$${x}", "${CARGO_PKG_NAME}", "${open""#)).await.unwrap_err();
    assert!(
        matches!(&found[..], [a, b] if a.contains("write `${NAME}`") && b.contains("no column `ambit-host`")),
        "{found:?}"
    );
}

#[tokio::test]
async fn a_missing_database_is_reported_beside_other_mistakes() {
    let found = load(CLEAN.replace("app.db", "typo.db") + "roles = []").await.unwrap_err();
    assert_eq!(
        found[0],
        "ambit.toml:2: error: database.url: cannot read the database typo.db: the file does not exist"
    );
    assert!(found.len() == 2 && found[1].starts_with("ambit.toml:13: error: rules[0].roles"), "{found:?}");
}

#[tokio::test]
async fn hostile_shapes_end_in_an_error() {
    let nested = format!("a = {}{}", "[".repeat(100_000), "]".repeat(100_000));
    let dotted = format!("{}a = 1", "a.".repeat(100_000));
    let many = format!("rules = [{}]", "1, ".repeat(10_000));
    for text in [
        &nested,
        &dotted,
        &many,
        "entities = 1",
        "[database]\nurl = 'sqlite:app.db'\ntime_zone = 'Mars/Base'",
    ] {
        assert!(load(text).await.is_err());
    }
}

#[tokio::test]
async fn an_empty_file_permits_nothing_and_says_so() {
    assert_eq!(
        load("").await.unwrap(),
        ["ambit.toml:1: warning: rules: there are no rules, so every call is denied"]
    );
}

#[tokio::test]
async fn a_flood_of_mistakes_gives_a_bounded_list() {
    assert_eq!(load("=\n".repeat(200_000)).await.unwrap_err().len(), 1);
    let findings =
        load(String::from_iter((0..5000).map(|number| format!("k{number} = 1\n")))).await.unwrap_err();
    assert!(
        findings.len() < 110 && findings.concat().contains("reading stopped after 100 mistakes"),
        "{findings:?}"
    );
}
