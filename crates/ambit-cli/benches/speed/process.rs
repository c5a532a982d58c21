//! The programs that are measured, and what Linux says of them.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

pub(crate) struct Server {
    child: Child,
    pub(crate) port: u16,
}

impl Server {
    /// `command` is given a free port. It logs to a file in its folder, and is up once `path` answers 200.
    pub(crate) fn start(path: &str, command: impl FnOnce(u16) -> Command) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (mut command, began) = (command(port), Instant::now());
        let log = command.get_current_dir().unwrap().join(format!("{port}.log"));
        let server = Self { child: command.stderr(File::create(&log).unwrap()).spawn().unwrap(), port };
        let status = || {
            let (mut stream, mut start) = (TcpStream::connect(("127.0.0.1", port))?, [0; 12]);
            stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n").as_bytes())?;
            stream.read_exact(&mut start).map(|()| start)
        };
        while !status().is_ok_and(|start| start.ends_with(b"200")) {
            assert!(began.elapsed() < Duration::from_mins(1), "{}", fs::read_to_string(log).unwrap());
            thread::sleep(Duration::from_millis(1));
        }
        server
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub(crate) fn peak_mebibytes(process: u32) -> f64 {
    mebibytes(process, "VmHWM:")
}

pub(crate) fn resident_mebibytes(process: u32) -> f64 {
    mebibytes(process, "VmRSS:")
}

fn mebibytes(process: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// The processor time that it and its children have used, in ticks of 10 ms.
pub(crate) fn cpu_ms(process: u32) -> f64 {
    let stats =
        fs::read_dir("/proc").unwrap().flat_map(|entry| fs::read_to_string(entry?.path().join("stat")));
    let ticks = stats.filter_map(|stat| {
        let number = |word: &str| word.parse::<u32>().unwrap_or(0);
        let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' ').map(number));
        [number(stat.split(' ').next()?), fields[1]]
            .contains(&process)
            .then(|| fields[11..15].iter().sum::<u32>())
    });
    f64::from(ticks.sum::<u32>()) * 10.0
}

/// A Python environment with the peers in it, which is made on first use.
pub(crate) fn peers() -> PathBuf {
    let (folder, wanted) =
        (Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers"), include_str!("peers/requirements.txt"));
    if !fs::read_to_string(folder.join("installed")).is_ok_and(|installed| installed == wanted) {
        assert!(Command::new("python3").args(["-m", "venv"]).arg(&folder).status().unwrap().success());
        let mut pip = Command::new(folder.join("bin/pip"));
        pip.args(["install", "--quiet", "--disable-pip-version-check"]).args(wanted.lines());
        assert!(pip.status().unwrap().success());
        fs::write(folder.join("installed"), wanted).unwrap();
    }
    folder
}
