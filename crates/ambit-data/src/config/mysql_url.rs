//! Parses a `mysql://` URL, including the options that other drivers put into it.

use std::{fmt, net::IpAddr, path::PathBuf, str::FromStr};

use ambit_core::text::quoted;
use percent_encoding::percent_decode_str;
use url::Url;

const DEFAULT_PORT: u16 = 3306;
/// Options for other programs' pools, and for settings that Ambit makes itself. They are ignored.
const IGNORED_OPTIONS: &str = "charset collation connectionlimit connecttimeout encoding loc parsetime pool pooltimeout \
    reconnect serverversion sockettimeout timeout timezone";

#[derive(Clone, PartialEq, Eq)]
pub struct MySqlUrl {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) socket: Option<PathBuf>,
    pub(crate) user: String,
    pub(crate) password: Option<String>,
    pub(crate) database: String,
    pub(crate) ssl_mode: SslMode,
    pub(crate) ssl_ca: Option<PathBuf>,
    /// The name that the server's certificate must have, if that is not the host.
    pub(crate) ssl_server_name: Option<String>,
    /// The client's certificate and its key.
    pub(crate) ssl_identity: Option<(PathBuf, PathBuf)>,
    without_password: String,
}

/// With the meanings that the `mysql` program gives them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(crate) enum SslMode {
    #[strum(serialize = "disabled", serialize = "disable")]
    Disabled,
    #[strum(serialize = "preferred", serialize = "prefer")]
    Preferred,
    #[strum(serialize = "required", serialize = "require", serialize = "accept_invalid_certs")]
    Required,
    /// The driver cannot check a certificate without its name, so `VERIFY_CA` means this too.
    #[strum(
        serialize = "verify_identity",
        serialize = "verify_ca",
        serialize = "verify_full",
        serialize = "strict"
    )]
    VerifyIdentity,
}

/// No error repeats the URL, which may hold a password.
impl FromStr for MySqlUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str =
            "write `mysql://USER:PASSWORD@HOST/DATABASE`, with `%23` for a `#` in the password, and so on";
        let mut url = Url::parse(text).ok().filter(|url| url.fragment().is_none()).ok_or(FORM)?;
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let host = url.host_str().ok_or(FORM)?.trim_matches(['[', ']']).to_owned();
        let database = decoded(url.path().trim_start_matches('/'));
        if database.is_empty() || database.contains('@') || url.username().is_empty() {
            return Err(FORM.into());
        }
        let password = url.password().map(decoded);
        url.set_password(None).map_err(|()| FORM)?;

        let [mut socket, mut ssl_ca, mut certificate, mut key] = [const { None }; 4];
        let mut ssl_mode = None;
        let mut ssl_server_name = None;
        for (name, value) in url.query_pairs() {
            let path = || Some(PathBuf::from(&*value));
            match name.to_lowercase().replace(['-', '_'], "").as_str() {
                "sslmode" | "sslaccept" => {
                    let modes = "`ssl-mode` is DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY";
                    ssl_mode = Some(value.replace('-', "_").parse().map_err(|_| modes)?);
                }
                "sslca" => ssl_ca = path(),
                "sslservername" => ssl_server_name = Some(value.into()),
                "sslcert" => certificate = path(),
                "sslkey" => key = path(),
                "socket" | "unixsocket" => socket = path(),
                other if IGNORED_OPTIONS.split_whitespace().any(|ignored| ignored == other) => {}
                _ => return Err(format!("the URL has the unknown option {}", quoted(&name))),
            }
        }
        if certificate.is_some() != key.is_some() {
            return Err("`ssl-cert` and `ssl-key` go together".into());
        }
        // Unless the URL says otherwise, a server on another machine must prove its name.
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let ssl_mode = match ssl_mode {
            Some(SslMode::Required) if ssl_ca.is_some() => SslMode::VerifyIdentity,
            Some(mode) => mode,
            None if socket.is_some() => SslMode::Disabled,
            None if is_local && ssl_ca.is_none() => SslMode::Preferred,
            None => SslMode::VerifyIdentity,
        };
        Ok(Self {
            host,
            port: url.port().unwrap_or(DEFAULT_PORT),
            socket,
            user: decoded(url.username()),
            password,
            database,
            ssl_mode,
            ssl_ca,
            ssl_server_name,
            ssl_identity: certificate.zip(key),
            without_password: url.into(),
        })
    }
}

impl fmt::Display for MySqlUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.without_password)
    }
}

impl fmt::Debug for MySqlUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
