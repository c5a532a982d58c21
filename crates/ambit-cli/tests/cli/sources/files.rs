use std::{
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
        net::UnixListener,
    },
    process::Command,
};

use serde_json::{Value, json};

use super::SECRET;
use crate::support::{Project, WRITER};

fn docs() -> Project {
    let project = Project::of_sources(
        "secrets = ['${TOKEN}']\n[files.docs]\nroot = 'docs'\nshared = true\nwritable = ['drafts']",
    );
    project.put("docs/a.txt", "one\ntwo\nthrée\nfour\n");
    project.put("outside.txt", "not for the model");
    project
}

fn at(path: &str) -> Value {
    json!({ "path": path })
}

#[test]
fn no_path_leads_outside_and_no_special_file_blocks() {
    let project = docs();
    project.put("docs/drafts/x", "");
    symlink("../outside.txt", project.path("docs/link")).unwrap();
    symlink("../..", project.path("docs/drafts/up")).unwrap();
    symlink("../../outside.txt", project.path("docs/drafts/link")).unwrap();
    assert!(Command::new("mkfifo").arg(project.path("docs/pipe")).status().unwrap().success());
    let _socket = UnixListener::bind(project.path("docs/socket")).unwrap();

    for path in [
        "../outside.txt",
        "drafts/../../outside.txt",
        project.path("outside.txt").to_str().unwrap(),
        "link",
        "drafts/up/outside.txt",
    ] {
        project.try_tool("docs_read", at(path)).fails(1, "outside_root");
    }
    project.try_tool("docs_list", at("drafts/up")).fails(1, "outside_root");
    for path in ["drafts/link", "drafts/up/new.txt", "drafts/../a.txt"] {
        project.try_tool("docs_write", json!({ "path": path, "content": "" })).fails(1, "outside_root");
    }
    for (path, reason) in [
        ("pipe", "not_a_file"),
        ("socket", "not_a_file"),
        ("drafts", "not_a_file"),
        ("b.txt", "unknown_file"),
        ("a\0", "invalid_arguments"),
    ] {
        project.try_tool("docs_read", at(path)).fails(1, reason);
    }
    assert_eq!(
        project.result("docs_search", json!({ "text": "model" })),
        json!({ "matches": [], "skipped": 5, "truncated": false })
    );
}

#[test]
fn secret_files_and_the_hosts_own_are_never_served() {
    let project = Project::of_sources(
        "store.url = 'sqlite:record.db'\n[database]\nurl = 'sqlite:app.db'\n[files.all]\nroot = '.'\nshared = true\nwritable = ['.']",
    );
    ["app/.env", "app/ID_RSA", ".git/config", "notes.txt"]
        .into_iter()
        .for_each(|name| project.put(name, "effect"));
    project.result("all_list", json!({}));
    fs::hard_link(project.path(".ambit/key"), project.path("harmless")).unwrap();

    for path in [
        ".ambit/key",
        "./ambit.toml",
        "record.db",
        "record.db-wal",
        "app.db",
        "app/.env",
        "app/ID_RSA",
        ".git/config",
        "harmless",
        "a.key.bak",
        ".env~",
        "ambit.lock",
    ] {
        project.try_tool("all_read", at(path)).fails(1, "protected_file");
        project.try_tool("all_write", json!({ "path": path, "content": "" })).fails(1, "protected_file");
    }
    assert_eq!(
        project.result("all_search", json!({ "text": "EFFECT" }))["matches"],
        json!([{ "path": "notes.txt", "line": 1, "text": "effect" }])
    );
    let listed = project.result("all_list", at("app"));
    assert_eq!((&listed["entries"], &listed["protected"]), (&json!([]), &json!(2)));
}

#[test]
fn reads_take_ranges_and_say_where_they_were_cut() {
    let project = docs();
    let lines = project.result("docs_read", json!({ "path": "a.txt", "startLine": 2, "endLine": "3" }));
    assert_eq!(
        (&lines["content"], &lines["startLine"], &lines["truncated"]),
        (&json!("two\nthrée\n"), &json!(2), &json!(false))
    );

    // The secret spans the edge of the first 64 KiB.
    let (before, after) = ("é".repeat(32_765), "\nend");
    project.put("docs/long.txt", format!("{before}{SECRET}{after}"));
    let (mut text, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let mut part =
            project.result("docs_read", json!({ "path": "long.txt", "offset": offset, "maxBytes": 32_767 }));
        text += part["content"].as_str().unwrap();
        assert_eq!(part["truncated"], !part["nextOffset"].is_null());
        offset = part["nextOffset"].take();
    }
    assert_eq!(text, format!("{before}[redacted]{after}"));
    assert_eq!(project.result("docs_search", json!({ "text": &SECRET[..5] }))["matches"], json!([]));

    project.put("docs/huge.txt", "x".repeat(3_000_000));
    assert_eq!(
        project.result("docs_read", json!({ "path": "huge.txt", "maxBytes": 1 << 30 }))["nextOffset"],
        256 * 1024
    );
}

#[test]
fn odd_files_get_a_clear_result() {
    let project = docs();
    project.put("docs/image.png", b"\x89PNG\0\0\x01");
    project.put("docs/bom.txt", "\u{feff}café");
    project.put("docs/wide.txt", Vec::from_iter("\u{feff}café".encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(project.result("docs_read", at("image.png"))["binary"], true);
    for name in ["bom.txt", "wide.txt"] {
        assert_eq!(project.result("docs_read", at(name))["content"], "café");
    }
    // Some file systems refuse such a name.
    if fs::write(project.path("docs").join(OsStr::from_bytes(b"\xff.txt")), "").is_ok() {
        assert_eq!(
            project.result("docs_list", json!({}))["entries"][4],
            json!({ "name": "\u{fffd}.txt", "kind": "unreadable_name" })
        );
    }
}

#[test]
fn long_listings_page_and_long_searches_are_cut() {
    let project = docs();
    (0..620).for_each(|number| project.put(&format!("docs/many/{number:03}"), "hit"));
    let first = project.result("docs_list", at("many"));
    let second = project.result("docs_list", json!({ "path": "many", "cursor": first["nextCursor"] }));
    assert_eq!([&first, &second].map(|page| page["entries"].as_array().unwrap().len()), [500, 120]);
    assert_eq!((&second["entries"][0]["name"], &second["truncated"]), (&json!("500"), &json!(false)));
    let found = project.result("docs_search", json!({ "text": "hit" }));
    assert_eq!((found["matches"].as_array().unwrap().len(), &found["truncated"]), (100, &json!(true)));
}

#[test]
fn a_write_is_previewed_as_a_diff_approved_and_undone() {
    let project = docs();
    let write = |path: &str, content: &str| json!({ "path": path, "content": content });
    let undo =
        |written: &Value| project.json(&format!("runs undo {} {WRITER}", written["runId"].as_str().unwrap()));
    for path in ["a.txt", "drafts2/a.txt", "drafts"] {
        project.try_tool("docs_write", write(path, "")).fails(1, "path_not_writable");
    }
    let created =
        project.approve(&project.propose("docs_write", write("drafts/q/new.md", "a\nb\n"))).done().json();
    fs::set_permissions(project.path("docs/drafts/q/new.md"), Permissions::from_mode(0o600)).unwrap();

    let (first, second) = (
        project.propose("docs_write", write("./drafts//q/new.md", "a\nc\n")),
        project.propose("docs_write", write("drafts/q/new.md", "")),
    );
    assert_eq!(
        first["preview"],
        json!({ "path": "drafts/q/new.md", "change": "replace", "diff": "@@ -1,2 +1,2 @@\n a\n-b\n+c\n" })
    );
    assert!(project.ambit("approvals list", &Value::Null).stdout.contains("| +c\n"));
    let replaced = project.approve(&first).done().json();
    project.approve(&second).fails(1, "stale_preview");
    assert_eq!(project.read("docs/drafts/q/new.md"), "a\nc\n");
    assert_eq!(
        fs::metadata(project.path("docs/drafts/q/new.md")).unwrap().permissions().mode() & 0o777,
        0o600
    );

    assert_eq!(undo(&created)["error"]["reason"], "file_changed");
    project.approve(&undo(&replaced)["approvals"][0]).done();
    assert_eq!(project.read("docs/drafts/q/new.md"), "a\nb\n");
    project.approve(&undo(&created)["approvals"][0]).done();
    assert!(!project.path("docs/drafts/q/new.md").exists());

    for holding in
        [SECRET.into(), Vec::from_iter(format!("\u{feff}{SECRET}").encode_utf16().flat_map(u16::to_le_bytes))]
    {
        project.put("docs/drafts/holds.md", holding);
        project.try_tool("docs_write", write("drafts/holds.md", "[redacted]")).fails(1, "protected_file");
    }
    project.put("docs/drafts/large.md", "x".repeat(2 << 20));
    project.try_tool("docs_write", write("drafts/large.md", "")).fails(1, "file_too_large");
}

#[test]
fn an_edit_keeps_every_other_byte_or_is_refused() {
    let project = docs();
    let edit = |before: &[u8]| {
        project.put("docs/drafts/menu.txt", before);
        let content =
            project.result("docs_read", at("drafts/menu.txt"))["content"].as_str().unwrap().replace('7', "8");
        json!({ "path": "drafts/menu.txt", "content": content })
    };
    for text in ["Crème 7\n", "\u{feff}Crème\r\n7", "\u{fffd} 7"] {
        project.approve(&project.propose("docs_write", edit(text.as_bytes()))).done();
        assert_eq!(project.read("docs/drafts/menu.txt"), text.replace('7', "8"));
    }
    for bytes in [&b"Cr\xe8me 7"[..], b"\xff\xfeC\x007\x00", b"\xef\xbb\xbf7 \xc3"] {
        project.try_tool("docs_write", edit(bytes)).fails(1, "another encoding than UTF-8");
    }
    project.put("docs/drafts/menu.txt", b"C\x007\x00");
    let replacing = json!({ "path": "drafts/menu.txt", "content": "8" });
    project.try_tool("docs_write", replacing).fails(1, "another encoding than UTF-8");
}

#[test]
fn a_tenant_is_one_segment_of_the_root() {
    let project = Project::of_sources("[files.docs]\nroot = 'docs/{caller.tenant}'");
    for folder in ["1", "2", "..%2Fdocs%2F2", "%2E%2E", "%2E"] {
        project.put(&format!("docs/{folder}/whose"), folder);
    }
    let read = |flags: &str| project.ambit(&format!("call docs_read - {flags} --json"), &at("whose"));
    for (tenant, folder) in [("1", "1"), ("../docs/2", "..%2Fdocs%2F2"), ("..", "%2E%2E"), (".", "%2E")] {
        assert_eq!(read(&format!("--tenant {tenant}")).json()["result"]["content"], folder);
    }
    read("").fails(1, "tenant_required");
    assert_eq!(project.json("call docs_list {} --tenant new")["result"]["entries"], json!([]));
}

#[test]
fn rules_see_one_spelling_of_a_path() {
    let project = docs();
    project.append("[[rules]]\neffect = 'deny'\nresources = ['docs']\nwhen = \"args.path == 'a.txt'\"");
    project.try_tool("docs_read", at(".//a.txt/")).fails(1, "policy_denied");
}

#[test]
fn a_denied_file_is_neither_listed_nor_searched() {
    for tools in ["docs_*", "docs_read"] {
        let project = docs();
        project.put("docs/hr/pay.txt", "one salary");
        project.append(&format!(
            "[[rules]]\neffect = 'deny'\ntools = ['{tools}']\nwhen = \"has(args.path) && args.path.endsWith('pay.txt')\""
        ));
        let found = project.result("docs_search", json!({ "text": "one" })).to_string();
        assert!(found.contains("a.txt") && !found.contains("pay") && !found.contains("salary"), "{found}");
        assert_eq!(project.result("docs_list", at("hr"))["entries"], json!([]));
    }
}

#[test]
fn every_mistake_is_named() {
    Project::of_sources("secrets = ['abc']\n[files.Docs]\nroot = 'nowhere'\nwritable = ['../x', 'a/*']\n[files.b]\nroot = '{caller.tenant}'\nshared = true")
        .has_mistakes(&["snake_case", "shared = true", "cannot open the folder nowhere", "writable[0]", "writable[1]", "is not shared", "cannot be masked"]);
}
