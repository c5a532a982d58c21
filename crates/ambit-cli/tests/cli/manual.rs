//! Checks of every page: samples load, command lines parse, links resolve, and each reason and key is named.
//! The module `guides` runs the guides' commands.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Project, Ran, read_page, repository_root, samples};

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let paths = files(&repository_root().join("docs"))
        .into_iter()
        .chain(["README.md", "ARCHITECTURE.md"].map(|page| repository_root().join(page)));
    paths.filter_map(|path| fs::read_to_string(&path).ok().map(|text| (path, text))).collect()
}

/// The samples of `ambit.toml`. A file of tests or questions has a format of its own.
fn configuration_samples() -> Vec<String> {
    let is_tests_file = |sample: &String| sample.contains("[[tests]]") || sample.contains("[[questions]]");
    let all = pages().into_iter().flat_map(|(_, page)| samples(&page, "toml"));
    all.filter(|sample| !is_tests_file(sample)).collect()
}

fn matches(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].into()).collect()
}

fn commands(page: &str) -> Vec<String> {
    matches(r"(?m)^(ambit .*?)(?: +#.*)?$", &samples(page, "sh").concat())
}

/// As a person types it, with nothing on standard input.
fn typed(project: &Project, line: &str) -> Ran {
    let folder = Path::new(env!("CARGO_BIN_EXE_ambit")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", line]).env_clear().env("PATH", folder).current_dir(project.path(""));
    Ran::of(shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()), b"")
}

#[test]
fn every_sample_fits_the_schema_which_knows_a_wrong_key_and_type() {
    let project = Project::writable();
    let schema = jsonschema::validator_for(&project.run("schema").done().json()).unwrap();
    for sample in configuration_samples().into_iter().chain([project.read("ambit.toml")]) {
        let fit =
            schema.validate(&toml::from_str::<Value>(&sample).unwrap()).map_err(|error| error.to_string());
        assert_eq!(fit, Ok(()), "{sample}");
    }
    for wrong in [json!({ "server": { "rate_limt": 1 } }), json!({ "rules": [{ "effect": "permit" }] })] {
        assert!(!schema.is_valid(&wrong), "{wrong}");
    }
}

#[test]
fn every_sample_is_read_without_a_mistake_of_its_own() {
    for sample in configuration_samples() {
        let project = Project::bare();
        project.put("ambit.toml", &sample);
        let value = |name: &str| match name {
            "DATABASE_URL" | "JOURNAL_URL" => "postgres://127.0.0.1:1/none",
            _ => "0123456789abcdefghijklmnopqrstuvwxyzABCD",
        };
        let variables = matches(r"\$\{(\w+)\}", &sample).into_iter().map(|name| (name.clone(), value(&name)));
        // This reads the whole file, and opens none of what it names but the journal.
        let ran = Ran::of(project.command("runs list").envs(variables), b"");
        assert!(!ran.stderr.contains("ambit.toml:"), "{sample}{}", ran.stderr);
    }
}

#[test]
fn every_command_line_is_understood() {
    let url = Regex::new(r"(postgres|mysql)://[^ ']*|\$JOURNAL_URL").unwrap();
    for line in pages().iter().flat_map(|(_, page)| commands(page)) {
        // Without a configuration, none gets far. A URL in the manual is not to be connected to.
        let ran = typed(&Project::bare(), &url.replace(&line, "postgres://127.0.0.1:1/none"));
        assert!(!ran.stderr.contains("--help"), "{line}: {}", ran.stderr);
    }
}

#[test]
fn the_readmes_commands_lead_to_a_server_that_keeps_tenants_apart() {
    let (project, lines) = (Project::bare(), commands(&read_page("README.md")));
    let (last, lines) = lines.split_last().unwrap();
    let said = String::from_iter(lines.iter().map(|line| typed(&project, line).done().stdout));
    project.append(&said[said.find("[[auth.keys]]").unwrap()..]);
    assert_eq!(last, "ambit serve");
    let (server, key) = (project.serve(&[]), matches(r"\b(ambit_\w{32,})", &said).remove(0));
    for tenant in [1, 2] {
        let request =
            server.post("/tools/data_query", r#"{"entity":"accounts","fields":["id"]}"#).bearer_auth(&key);
        let reply = request.header("ambit-tenant", tenant).header("ambit-roles", "reader").send().unwrap();
        assert_eq!(
            reply.text().unwrap().parse::<Value>().unwrap()["result"]["rows"],
            json!([{ "id": tenant }])
        );
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &String| {
        heading
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for link in matches(r"\]\(([^):]+)\)", &page) {
            let (file, heading) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            // A `#` in a code block starts a comment, and no heading.
            let prose = || String::from_iter(fs::read_to_string(&target).unwrap().split("```").step_by(2));
            let headings = || matches(r"(?m)^#+ (.*)", &prose());
            let is_there = target.exists()
                && (heading.is_empty() || headings().iter().any(|own| anchor(own) == heading));
            if !is_there {
                broken.push(format!("{link} in {}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_reason_and_every_key_is_named() {
    let manual = String::from_iter(pages().into_iter().map(|(_, page)| page));
    let sources = files(&repository_root().join("crates"))
        .into_iter()
        .filter(|path| path.iter().any(|part| part == "src"));
    let source = String::from_iter(sources.filter_map(|path| fs::read_to_string(path).ok()));
    let reasons = matches(r#"Reason::new\(\s*[\w:]+,\s*"(\w+)""#, &source);
    let schema = Project::bare().run("schema").json();
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys = Vec::from_iter(
        tables.filter_map(|table| table["properties"].as_object()).flat_map(|keys| keys.keys()),
    );
    assert!(reasons.len() > 50 && keys.len() > 100);
    let words = matches(r"(\w+)", &manual);
    assert_eq!(Vec::from_iter(reasons.iter().chain(keys).filter(|name| !words.contains(name))), [""; 0]);
}

#[test]
fn each_shell_gets_completions_for_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            Project::bare().run(&format!("completions {shell}")).done().stdout.contains("idempotency-key")
        );
    }
}
