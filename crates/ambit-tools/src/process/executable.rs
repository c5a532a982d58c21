//! The program to run, and its environment variables.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fmt, io,
    path::{self, Path, PathBuf},
};

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A program, found once, so that no later change of `PATH` or of the current folder swaps it.
#[derive(Debug, Clone)]
pub struct Executable(PathBuf);

impl Executable {
    /// A name with a `/` is a path. Any other is looked for in the absolute folders of this process's `PATH`.
    pub fn resolve(name: &str) -> io::Result<Self> {
        Self::resolve_from(name, &env::current_dir()?)
    }

    pub(crate) fn resolve_from(name: &str, folder: &Path) -> io::Result<Self> {
        let listed = env::var_os("PATH").unwrap_or_else(|| SYSTEM_PATH.into());
        let folders = env::join_paths(env::split_paths(&listed).filter(|folder| folder.is_absolute()));
        let missing = |_| io::Error::new(io::ErrorKind::NotFound, format!("found no executable `{name}`"));
        // A symlink is not resolved, because some programs behave according to the name they are called by.
        path::absolute(which::which_in(name, folders.ok(), folder).map_err(missing)?).map(Self)
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// A child's variables. It starts with a `PATH` of the system's folders, and inherits nothing.
#[derive(Clone)]
pub struct Environment(pub(super) BTreeMap<String, OsString>);

impl Default for Environment {
    fn default() -> Self {
        Self(BTreeMap::from([("PATH".into(), SYSTEM_PATH.into())]))
    }
}

impl Environment {
    /// Sets one variable.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    /// Adds the program's folder to `PATH`, so that a script such as `npx` finds its interpreter.
    pub(crate) fn for_executable(executable: &Executable) -> Self {
        let system = Vec::from_iter(env::split_paths(SYSTEM_PATH));
        let own = executable.path().parent().filter(|own| !system.iter().any(|folder| folder == own));
        let folders = env::join_paths(own.map(PathBuf::from).into_iter().chain(system));
        Self::default().with("PATH", folders.unwrap_or_else(|_| SYSTEM_PATH.into()))
    }

    pub(crate) fn is_name(name: &str) -> bool {
        !name.is_empty() && !name.contains(['=', '\0'])
    }
}

/// Shows only the names, because values may be secret.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
