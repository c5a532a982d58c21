//! The shape of the workspace, which ARCHITECTURE.md promises.

use std::{fs, path::Path};

fn crates() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn dependencies(name: &str) -> Vec<String> {
    let manifest = fs::read_to_string(crates().join(name).join("Cargo.toml")).unwrap();
    let listed = manifest
        .lines()
        .skip_while(|line| *line != "[dependencies]")
        .skip(1)
        .take_while(|line| !line.is_empty());
    listed.map(|line| line.split(['.', ' ']).next().unwrap().to_owned()).collect()
}

#[test]
fn the_inner_crates_know_no_domain() {
    let layers: [(_, &[&str]); 6] = [
        ("ambit-core", &[]),
        ("ambit-store", &["ambit-core", "ambit-postgres"]),
        ("ambit-engine", &["ambit-core", "ambit-store"]),
        ("ambit-models", &["ambit-core", "ambit-engine"]),
        ("ambit-tools", &["ambit-core", "ambit-egress", "ambit-engine"]),
        ("ambit-server", &["ambit-core", "ambit-egress", "ambit-engine"]),
    ];
    for (name, below) in layers {
        assert_eq!(
            dependencies(name).iter().filter(|used| used.starts_with("ambit")).collect::<Vec<_>>(),
            below
        );
    }
    assert!(!dependencies("ambit-core").contains(&"tokio".into()));
}

#[test]
fn the_planner_never_sees_a_tenant() {
    let files = ["plan", "plan/sql_query"]
        .map(|folder| crates().join("ambit-data/src").join(folder).read_dir().unwrap());
    for file in files
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| !path.ends_with("sql_query"))
    {
        let source = fs::read_to_string(&file).unwrap();
        let mut words = source.split(|character: char| !character.is_alphanumeric());
        assert!(words.all(|word| !["TenantId", "Caller", "Access"].contains(&word)), "{file:?}");
    }
}
