//! Follows the quick start and the guides as a reader does, and compares each command's output with the page.
//!
//! - In a `console` block, a line that starts with `$ ` is a command, and a `\` continues it. The lines below it
//!   are its standard output and standard error.
//! - A block whose fence says `file=NAME` is saved as that file. One that says `append=NAME` is added to it.
//! - A guide that links to the quick start's sample project starts from that project.
//! - A command that ends in `&` starts a server, and the next command waits until that server is ready.

use std::{
    collections::HashMap,
    env, fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use reqwest::StatusCode;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::support::{Cluster, client, code_blocks, eventually, read_page, repository_root, samples};

const QUICK_START: &str = "docs/quick-start.md";
const SAMPLE_PROJECT_HEADING: &str = "Create the sample project\n";
const SAMPLE_PROJECT_LINK: &str = "quick-start.md#create-the-sample-project";
const BINARY: &str = env!("CARGO_BIN_EXE_ambit");
const END_OF_OUTPUT: &str = "--end of output--\n";

/// An id, key, digest or token. A later command that names the page's value gets this run's value.
static ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9a-f]{32,}").unwrap());
/// A time, or a token estimate, which depends on the day because the prompt names the date.
static CLOCK_DEPENDENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z|about \d+ tokens").unwrap());
static PORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(808\d|90\d0)\b").unwrap());

/// One shell in an empty folder.
struct Terminal {
    shell: Child,
    output: BufReader<ChildStdout>,
    folder: TempDir,
    /// From an id or port on the page to the one of this run.
    actual: HashMap<String, String>,
}

impl Terminal {
    fn open(variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command.current_dir(&folder).env_clear().env("PATH", path).envs(variables.iter().copied());
        let mut shell =
            command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(shell.stdout.take().unwrap());
        Self { shell, output, folder, actual: HashMap::new() }
    }

    #[track_caller]
    fn follow(&mut self, page: &str) {
        for block in code_blocks(page) {
            match block.attribute.split_once('=') {
                Some(("file", name)) => self.save(name, "", block.text),
                Some(("append", name)) => self.save(name, &format!("{}\n", self.read(name)), block.text),
                _ if !block.attribute.is_empty() => panic!("unknown attribute `{}`", block.attribute),
                _ if block.language == "console" => self.follow_transcript(block.text),
                _ => {}
            }
        }
    }

    fn follow_transcript(&mut self, transcript: &str) {
        assert!(transcript.starts_with("$ "), "a console block must start with a command:\n{transcript}");
        for step in transcript[2..].split("\n$ ") {
            let lines = Vec::from_iter(step.lines());
            let length = 1 + lines.iter().take_while(|line| line.ends_with('\\')).count();
            let command = lines[..length].join("\n");
            let printed = self.run(&command);
            self.compare(&command, &lines[length..].join("\n"), &printed);
        }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn save(&mut self, name: &str, start: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{start}{}", self.with_actual_values(text))).unwrap();
    }

    fn with_actual_values(&mut self, text: &str) -> String {
        let text = PORT.replace_all(text, |port: &Captures| {
            let free_port = || TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            self.actual.entry(port[0].into()).or_insert_with(|| free_port().to_string()).clone()
        });
        ID.replace_all(&text, |id: &Captures| {
            self.actual.get(&id[0]).map_or(&id[0], String::as_str).to_owned()
        })
        .into()
    }

    /// Returns what the command printed, with the paths that the manual uses in place of this machine's.
    fn run(&mut self, command: &str) -> String {
        // The linked SQLite stands in for the `sqlite3` program, which `cargo test` must not need.
        if let Some(script) = command.strip_prefix("sqlite3 app.db < ") {
            let database = rusqlite::Connection::open(self.folder.path().join("app.db")).unwrap();
            database.execute_batch(&self.read(script)).unwrap();
            return String::new();
        }
        let typed = self.with_actual_values(command);
        // The subshell restores `$?`, for a page that shows the exit status.
        let script =
            format!("{{ {typed}\n}} </dev/null 2>&1; status=$?; printf %s '{END_OF_OUTPUT}'; (exit $status)");
        writeln!(self.shell.stdin.as_mut().unwrap(), "{script}").unwrap();
        let mut printed = String::new();
        while !printed.ends_with(END_OF_OUTPUT) {
            assert_ne!(self.output.read_line(&mut printed).unwrap(), 0, "the shell ended at `{command}`");
        }
        if command.ends_with('&') {
            let url = format!("http://127.0.0.1:{}/ready", self.actual[PORT.find(command).unwrap().as_str()]);
            let client = client();
            eventually(|| {
                client.get(&url).send().ok().filter(|reply| reply.status() != StatusCode::SERVICE_UNAVAILABLE)
            });
        }
        let real_path = |path: &Path| path.canonicalize().unwrap().display().to_string();
        printed
            .replace(END_OF_OUTPUT, "")
            .replace(&real_path(self.folder.path()), "/path/to/sample")
            .replace(&real_path(Path::new(BINARY)), "/path/to/ambit")
    }

    fn compare(&mut self, command: &str, shown: &str, printed: &str) {
        for (shown_id, printed_id) in ID.find_iter(shown).zip(ID.find_iter(printed)) {
            self.actual.entry(shown_id.as_str().into()).or_insert_with(|| printed_id.as_str().into());
        }
        let comparable = |text: &str| {
            Vec::from_iter(CLOCK_DEPENDENT.replace_all(text, "…").trim_end().lines().map(str::trim_end))
                .join("\n")
        };
        let expected = self.with_actual_values(shown);
        assert!(
            comparable(&expected) == comparable(printed),
            "the output differs from the page\n$ {command}\n\nThe page shows:\n{expected}\n\nIt printed:\n{printed}"
        );
    }
}

impl Drop for Terminal {
    /// Also ends the servers that the page started.
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.shell), Signal::KILL);
        let _ = self.shell.wait();
    }
}

fn follow_guide_with(name: &str, variables: &[(&str, &str)]) {
    let guide = read_page(&format!("docs/guides/{name}.md"));
    assert!(!samples(&guide, "console").is_empty(), "{name} shows no command");
    let mut terminal = Terminal::open(variables);
    if guide.contains(SAMPLE_PROJECT_LINK) {
        let quick_start = read_page(QUICK_START);
        terminal.follow(
            quick_start.split("\n## ").find(|part| part.starts_with(SAMPLE_PROJECT_HEADING)).unwrap(),
        );
    }
    terminal.follow(&guide);
}

fn follow_guide(name: &str) {
    follow_guide_with(name, &[]);
}

#[test]
fn quick_start() {
    Terminal::open(&[]).follow(&read_page(QUICK_START));
}

#[test]
fn connect_a_database() {
    follow_guide("connect-a-database");
}

#[test]
fn separate_tenants() {
    follow_guide("separate-tenants");
}

#[test]
fn answer_questions() {
    follow_guide("answer-questions");
}

#[test]
fn measure_answers() {
    follow_guide("measure-answers");
}

#[test]
fn restrict_access() {
    follow_guide("restrict-access");
}

#[test]
fn restrict_rows() {
    follow_guide("restrict-rows");
}

#[test]
fn test_the_policy() {
    follow_guide("test-the-policy");
}

#[test]
#[ignore = "needs curl and jq, which scripts/test installs"]
fn approve_writes() {
    follow_guide("approve-writes");
}

#[test]
fn run_an_agent() {
    follow_guide("run-an-agent");
}

#[test]
#[ignore = "needs curl and jq, which scripts/test installs"]
fn reload() {
    follow_guide("reload");
}

#[test]
fn verify_evidence() {
    follow_guide("verify-evidence");
}

#[test]
fn add_a_folder() {
    follow_guide("add-a-folder");
}

#[test]
#[cfg(target_os = "linux")]
fn add_a_command() {
    follow_guide("add-a-command");
}

#[test]
#[ignore = "needs Python, which scripts/test sets up"]
fn add_an_http_api() {
    follow_guide("add-an-http-api");
}

#[test]
#[ignore = "needs the reference filesystem server from npm, which scripts/test installs"]
fn add_an_mcp_server() {
    follow_guide("add-an-mcp-server");
}

#[test]
#[ignore = "needs curl and jq, which scripts/test installs"]
fn sign_users_in() {
    follow_guide("sign-users-in");
}

#[test]
#[ignore = "needs curl and jq, which scripts/test installs"]
fn embed_the_assistant() {
    follow_guide("embed-the-assistant");
}

#[test]
#[ignore = "needs curl and jq, which scripts/test installs"]
fn build_your_own_chat() {
    follow_guide("build-your-own-chat");
}

#[test]
#[ignore = "needs curl and jq, which scripts/test installs"]
fn let_customers_connect() {
    follow_guide("let-customers-connect");
}

#[test]
#[ignore = "needs curl and jq, which scripts/test installs"]
fn connect_an_mcp_client() {
    follow_guide("connect-an-mcp-client");
}

#[test]
#[ignore = "needs curl, which scripts/test installs"]
fn use_whatsapp() {
    follow_guide("use-whatsapp");
}

#[test]
#[ignore = "needs PostgreSQL, curl and jq, which scripts/test installs"]
fn deploy() {
    let cluster = Cluster::shared();
    follow_guide_with("deploy", &[("JOURNAL_URL", &cluster.url(&cluster.database("")))]);
}

#[test]
fn every_guide_with_a_console_block_has_a_test() {
    for file in fs::read_dir(repository_root().join("docs/guides")).unwrap() {
        let path = file.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let has_commands = !samples(&fs::read_to_string(&path).unwrap(), "console").is_empty();
        assert!(!has_commands || include_str!("guides.rs").contains(&format!("(\"{name}\"")), "{name}");
    }
}

#[test]
#[should_panic(expected = "the output differs from the page\n$ ambit call data_sql")]
fn a_wrong_total_on_a_page_fails() {
    Terminal::open(&[]).follow(&read_page(QUICK_START).replace("39.8", "39.9"));
}

#[test]
#[should_panic(expected = "the output differs from the page\n$ echo 2")]
fn an_id_that_the_page_repeats_must_repeat_in_the_output() {
    let [shown, first, second] = ["0", "1", "2"].map(|digit| digit.repeat(32));
    Terminal::open(&[]).follow_transcript(&format!("$ echo {first}\n{shown}\n$ echo {second}\n{shown}\n"));
}
