//! One call's view of a root folder. It refuses protected files and masks secrets.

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
    protected::{HostFiles, is_secret_name, resolve_links},
    root::{RelativePath, io_error},
};
use crate::{secrets::Secrets, source::HostContext};

const PROTECTED: Reason = Reason::new(ErrorCode::Forbidden, "protected_file");

pub(super) struct Folder<'a> {
    location: PathBuf,
    own: HostFiles,
    pub(super) secrets: &'a Secrets,
    pub(super) stop: CancellationToken,
}

pub(super) fn protected(path: &RelativePath) -> Error {
    Error::new(
        PROTECTED,
        format!("{} may hold secrets, and is never served or changed.", quoted(&path.to_string())),
    )
}

impl<'a> Folder<'a> {
    pub(super) fn new(location: &Path, host: &'a HostContext, stop: CancellationToken) -> Self {
        Self { location: resolve_links(location), own: HostFiles::of(host), secrets: &host.secrets, stop }
    }

    pub(super) fn is_protected(&self, path: &RelativePath) -> bool {
        // A tenant could be named `.ambit`, like the host's state folder.
        self.location.ends_with(".ambit")
            || path.0.iter().any(|name| is_secret_name(name))
            || self.own.contain_path(&self.location.join(path.to_string()))
    }

    fn root_for(&self, path: &RelativePath) -> Result<Root, Error> {
        if self.is_protected(path) {
            return Err(protected(path));
        }
        Root::open(&self.location).map_err(|cause| io_error(&path.to_string(), &cause))
    }

    pub(super) fn file(&self, path: &RelativePath) -> Result<File, Error> {
        let file = self.root_for(path)?.file(&path.to_string())?;
        let metadata = file.metadata().map_err(|cause| io_error(&path.to_string(), &cause))?;
        if self.own.contain_file(&metadata) { Err(protected(path)) } else { Ok(file) }
    }

    /// The file as UTF-8, with the host's secrets masked. `None` if it is binary.
    pub(super) fn text(&self, file: File) -> io::Result<Option<impl BufRead>> {
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .strip_bom(true)
            .build(CancellableFile(file, &self.stop));
        let mut text = BufReader::new(self.secrets.masking(decoded));
        Ok((!text.fill_buf()?.contains(&0)).then_some(text))
    }

    /// A tenant's root that does not exist yet is listed as empty.
    pub(super) fn entries(&self, path: &RelativePath) -> Result<impl Iterator<Item = Entry>, Error> {
        let is_unmade = path.0.is_empty() && !self.location.exists();
        let entries = (!is_unmade).then(|| self.root_for(path)?.list(&path.to_string())).transpose()?;
        Ok(entries.into_iter().flatten().take_while(|_| !self.stop.is_cancelled()))
    }

    /// `None` removes the file.
    pub(super) fn put(&self, path: &RelativePath, content: Option<&[u8]>) -> Result<(), Error> {
        let name = path.to_string();
        fs::create_dir_all(&self.location).map_err(|cause| io_error(&name, &cause))?;
        match content {
            Some(content) => self.root_for(path)?.write(&name, content),
            None => self.root_for(path)?.remove(&name),
        }
    }
}

struct CancellableFile<'a>(File, &'a CancellationToken);

impl Read for CancellableFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::ErrorKind::TimedOut.into()) } else { self.0.read(buffer) }
    }
}
