//! `sslmode` and its certificates, with the meanings that libpq gives them. Only the default differs.

use std::{
    error::Error,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    pub(super) fn named(name: &str) -> Result<Self, &'static str> {
        match name {
            "disable" => Ok(Self::Disable),
            "allow" | "prefer" => Ok(Self::Prefer),
            // `no-verify` is the name that `node-postgres` uses.
            "require" | "no-verify" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" => Ok(Self::VerifyFull),
            _ => Err("`sslmode` is disable, allow, prefer, require, verify-ca or verify-full"),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Tls {
    pub(super) mode: Option<Mode>,
    pub(super) roots: Option<PathBuf>,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

impl Tls {
    /// Unless the URL says otherwise, a server on another machine must prove its name.
    pub(super) fn connector(
        &self,
        folder: &Path,
        is_local: bool,
    ) -> Result<(SslMode, MakeRustlsConnect), Box<dyn Error>> {
        let file = self.roots.as_ref().filter(|roots| *roots != Path::new("system"));
        let mode = self.mode.unwrap_or(if !is_local || (self.roots.is_some() && file.is_none()) {
            Mode::VerifyFull
        } else {
            Mode::Prefer
        });
        let mut roots = RootCertStore::empty();
        match file {
            Some(file) => _ = roots.add_parsable_certificates(certificates(&folder.join(file))?),
            // Anyone can get a certificate from a public authority, so it proves nothing unless its name is checked.
            None if mode == Mode::VerifyCa => return Err("`sslmode=verify-ca` needs `sslrootcert`".into()),
            None if mode < Mode::VerifyCa && self.roots.is_some() => {
                return Err("`sslrootcert=system` needs `sslmode=verify-full`".into());
            }
            None if mode == Mode::VerifyFull => {
                _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs)
            }
            None => {}
        }
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots: (file.is_some() || mode == Mode::VerifyFull).then_some(roots),
            checks_name: mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match (&self.certificate, &self.key) {
            (None, None) => config.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let private = PrivateKeyDer::from_pem_file(folder.join(key))
                    .map_err(|why| format!("{}: {why}", key.display()))?;
                config.with_client_auth_cert(certificates(&folder.join(certificate))?, private)?
            }
            _ => return Err("`sslcert` and `sslkey` go together".into()),
        };
        let demand = match mode {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        };
        Ok((demand, MakeRustlsConnect::new(config)))
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{} holds no certificate in PEM", file.display())),
        read => read.map_err(|why| format!("{}: {why}", file.display())),
    }
}

/// Verifies a server's certificate as far as the mode asks. Without roots it accepts any, and TLS only encrypts.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // Even without roots, the handshake needs the key from the certificate.
        let own = ParsedCertificate::try_from(own).map_err(|why| {
            rustls::Error::General(format!(
                "the server's certificate must be of X.509 version 3, and cannot be read ({why})"
            ))
        })?;
        if let Some(roots) = &self.roots {
            verify_server_cert_signed_by_trust_anchor(&own, roots, chain, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
