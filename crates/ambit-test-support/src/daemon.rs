//! Runs a database server for as long as its owner, or the tests' process, lives.

use std::{
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

/// The servers refuse to run as root.
const NOBODY: u32 = 65534;

/// A new folder that belongs to the server's user, with what `fill` has put in it.
pub(crate) fn server_folder<T>(fill: impl FnOnce(&Path) -> T) -> (PathBuf, T) {
    let folder = tempfile::tempdir().unwrap().keep();
    let filled = fill(&folder);
    if is_root() {
        for path in folder.read_dir().unwrap().map(|file| file.unwrap().path()).chain([folder.clone()]) {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
    (folder, filled)
}

fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

pub(crate) fn unprivileged(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder);
    command
}

pub(crate) fn supervised(program: &str, stop: &str, folder: &Path) -> Child {
    let script = format!("{program} >>log 2>&1 & read _; {stop}");
    unprivileged("sh", folder)
        .args(["-c", &script])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
pub(crate) fn until(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "the server did not come up");
        thread::sleep(Duration::from_millis(20));
    }
}
