//! The files that are never served, wherever they lie.

use std::{
    fs::{self, Metadata},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use wildmatch::WildMatch;

use crate::Site;

/// Of files and folders, in any letter case.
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

/// The path without links, as far as it exists.
pub(crate) fn real(path: &Path) -> PathBuf {
    let through = |known: &Path| {
        Some(known.canonicalize().ok()?.iter().chain(path.strip_prefix(known).ok()?).collect())
    };
    path.ancestors().find_map(through).unwrap_or_else(|| path.into())
}

/// The host's files as they are now, for they may be made or replaced while it runs.
pub(super) struct OwnFiles {
    places: Vec<PathBuf>,
    inodes: Vec<(u64, u64)>,
}

impl OwnFiles {
    pub(super) fn of(site: &Site) -> Self {
        let places = Vec::from_iter(site.own_files.iter().chain(&site.database_file).map(|file| real(file)));
        let inodes = places.iter().flat_map(fs::metadata).map(|about| (about.dev(), about.ino())).collect();
        Self { places, inodes }
    }

    /// Also their companions, such as `journal.db-wal` and `prod.toml~`.
    pub(super) fn lie_at(&self, place: &Path) -> bool {
        let place = place.as_os_str().as_bytes().to_ascii_lowercase();
        let mut rests = self
            .places
            .iter()
            .filter_map(|own| place.strip_prefix(&*own.as_os_str().as_bytes().to_ascii_lowercase()));
        rests.any(|rest| rest.first().is_none_or(|next| b"-.~/".contains(next)))
    }

    /// Under whatever name a hard link gives it.
    pub(super) fn include(&self, file: &Metadata) -> bool {
        self.inodes.contains(&(file.dev(), file.ino()))
    }
}
