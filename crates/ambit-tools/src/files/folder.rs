//! A root as one call sees it, without the files that are never served.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use ambit_core::{Error, ErrorCode, Reason, text::quoted};
use ambit_engine::CancellationToken;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    Entry, Root,
    guard::{OwnFiles, is_secret_name, real},
    root::{Below, failed},
};
use crate::{Secrets, Site};

const PROTECTED: Reason = Reason::new(ErrorCode::Forbidden, "protected_file");

pub(super) struct Folder<'a> {
    place: PathBuf,
    own: OwnFiles,
    pub(super) secrets: &'a Secrets,
    pub(super) stop: CancellationToken,
}

pub(super) fn protected(path: &Below) -> Error {
    Error::new(
        PROTECTED,
        format!("{} may hold secrets, and is never served or changed.", quoted(&path.to_string())),
    )
}

impl<'a> Folder<'a> {
    pub(super) fn new(place: &Path, site: &'a Site, stop: CancellationToken) -> Self {
        Self { place: real(place), own: OwnFiles::of(site), secrets: &site.secrets, stop }
    }

    pub(super) fn is_protected(&self, path: &Below) -> bool {
        // A tenant could be named like the host's own folder.
        self.place.ends_with(".ambit")
            || path.0.iter().any(|name| is_secret_name(name))
            || self.own.lie_at(&self.place.join(path.to_string()))
    }

    fn root_for(&self, path: &Below) -> Result<Root, Error> {
        if self.is_protected(path) {
            return Err(protected(path));
        }
        Root::open(&self.place).map_err(|cause| failed(&path.to_string(), &cause))
    }

    pub(super) fn file(&self, path: &Below) -> Result<File, Error> {
        let file = self.root_for(path)?.file(&path.to_string())?;
        let about = file.metadata().map_err(|cause| failed(&path.to_string(), &cause))?;
        if self.own.include(&about) { Err(protected(path)) } else { Ok(file) }
    }

    /// The file as UTF-8, with the host's secrets masked. `None` if it is binary.
    pub(super) fn text(&self, file: File) -> io::Result<Option<impl BufRead>> {
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .strip_bom(true)
            .build(Stoppable(file, &self.stop));
        let mut text = BufReader::new(self.secrets.masking(decoded));
        Ok((!text.fill_buf()?.contains(&0)).then_some(text))
    }

    /// A tenant whose folder is yet to be made has an empty one.
    pub(super) fn entries(&self, path: &Below) -> Result<impl Iterator<Item = Entry>, Error> {
        let is_unmade = path.0.is_empty() && !self.place.exists();
        let entries = (!is_unmade).then(|| self.root_for(path)?.list(&path.to_string())).transpose()?;
        Ok(entries.into_iter().flatten().take_while(|_| !self.stop.is_cancelled()))
    }

    /// `None` removes the file.
    pub(super) fn put(&self, path: &Below, content: Option<&[u8]>) -> Result<(), Error> {
        let name = path.to_string();
        fs::create_dir_all(&self.place).map_err(|cause| failed(&name, &cause))?;
        match content {
            Some(content) => self.root_for(path)?.write(&name, content),
            None => self.root_for(path)?.remove(&name),
        }
    }
}

struct Stoppable<'a>(File, &'a CancellationToken);

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::ErrorKind::TimedOut.into()) } else { self.0.read(buffer) }
    }
}
