//! Recognizes the files that are never served: common secret files, and the host's own.

use std::{
    fs::{self, Metadata},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use wildmatch::WildMatch;

use crate::source::HostContext;

/// Patterns for file and folder names, matched in any letter case.
const SECRET_NAMES: &str = ".ambit ambit.toml ambit.lock .env .env.* .env-* *.env .envrc .git .git-credentials .hg .svn .ssh \
    .gnupg .aws .azure .gcloud .kube .docker .netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .vault-token .*_history \
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.tfstate *.tfstate.* \
    *.tfvars credentials credentials.json service-account*.json secrets.json secrets.toml secrets.yaml secrets.yml";

pub(super) fn is_secret_name(name: &str) -> bool {
    static PATTERNS: LazyLock<Vec<WildMatch>> =
        LazyLock::new(|| SECRET_NAMES.split_whitespace().map(WildMatch::new_case_insensitive).collect());
    let copied = ["~", ".bak", ".old", ".orig"].iter().filter_map(|ending| name.strip_suffix(ending));
    copied.chain([name]).any(|name| PATTERNS.iter().any(|pattern| pattern.matches(name)))
}

/// Resolves symlinks in as much of the path as exists.
pub(crate) fn resolve_links(path: &Path) -> PathBuf {
    let through = |known: &Path| {
        Some(known.canonicalize().ok()?.iter().chain(path.strip_prefix(known).ok()?).collect())
    };
    path.ancestors().find_map(through).unwrap_or_else(|| path.into())
}

/// The host's files, looked up for each call because they can be created or replaced at any time.
pub(super) struct HostFiles {
    locations: Vec<PathBuf>,
    inodes: Vec<(u64, u64)>,
}

impl HostFiles {
    pub(super) fn of(host: &HostContext) -> Self {
        let locations =
            Vec::from_iter(host.own_files.iter().chain(&host.database_files).map(|file| resolve_links(file)));
        let inodes = locations
            .iter()
            .flat_map(fs::metadata)
            .map(|metadata| (metadata.dev(), metadata.ino()))
            .collect();
        Self { locations, inodes }
    }

    /// Also matches related files, such as `journal.db-wal` and `prod.toml~`.
    pub(super) fn contain_path(&self, location: &Path) -> bool {
        let location = location.as_os_str().as_bytes().to_ascii_lowercase();
        let mut rests = self
            .locations
            .iter()
            .filter_map(|own| location.strip_prefix(&*own.as_os_str().as_bytes().to_ascii_lowercase()));
        rests.any(|rest| rest.first().is_none_or(|next| b"-.~/".contains(next)))
    }

    /// Compares inodes, so that a hard link does not bypass the check.
    pub(super) fn contain_file(&self, file: &Metadata) -> bool {
        self.inodes.contains(&(file.dev(), file.ino()))
    }
}
