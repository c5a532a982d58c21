//! Parses a `postgres://` URL, including the options that other drivers put into it.

use std::{fmt, net::IpAddr, path::PathBuf, str::FromStr};

use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::Host};

use crate::{
    causes::with_causes,
    tls::{Mode, Tls},
};

/// Options that Prisma, Supabase, Vercel and `node-postgres` use for their own pools and drivers. They are ignored.
const IGNORED_OPTIONS: &str = "connection_limit max_connection_lifetime max_idle_connection_lifetime pgbouncer pool pool_timeout \
    socket_timeout statement_cache_size supa uselibpqcompat workaround";

/// Two addresses are equal only if their passwords are too.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub(super) config: Config,
    pub(super) tls: Tls,
    without_password: String,
}

impl Address {
    /// The database's name. If the URL has none, the server uses the user's name.
    pub fn database(&self) -> &str {
        self.config.get_dbname().or(self.config.get_user()).unwrap_or_default()
    }

    /// Whether every host of the address is on this machine.
    pub(super) fn is_local(&self) -> bool {
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name.eq_ignore_ascii_case("localhost")
                    || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        };
        self.config.get_hosts().iter().all(is_local)
            && self.config.get_hostaddrs().iter().all(IpAddr::is_loopback)
    }

    pub fn has_password(&self) -> bool {
        self.config.get_password().is_some()
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        // People paste passwords without escaping `@`, `/` or `?`, so the user part ends at the last `@`. An `@` inside
        // the query's options does not count.
        let names_in_query = rest.split_once('?').is_some_and(|(start, query)| {
            start.contains('/') && query.split('@').next().is_some_and(|part| part.contains('='))
        });
        let end = if names_in_query { rest.find('?').unwrap_or(rest.len()) } else { rest.len() };
        let (user, rest) = rest[..end].rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (user, password) =
            user.split_once(':').map_or((user, None), |(user, password)| (user, Some(password)));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));

        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut tls = Tls::default();
        let mut password = password.map(decoded);
        let mut shown = Vec::new();
        let mut for_driver = Vec::new();
        // The mode that other drivers' options imply. It applies if `sslmode` is absent.
        let mut implied_mode = None;
        let mut must_verify = false;
        let mut schema = None;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let path = || Some(PathBuf::from(decoded(value)));
            match name {
                "password" => password = Some(decoded(value)),
                "schema" => schema = Some(decoded(value)).filter(|schema| schema != "public"),
                "sslmode" => tls.mode = Some(Mode::named(value)?),
                "sslrootcert" => tls.roots = path(),
                "sslcert" => tls.certificate = path(),
                "sslkey" => tls.key = path(),
                "ssl" if ["0", "false"].contains(&value) => implied_mode = Some(Mode::Disable),
                "ssl" => implied_mode = Some(Mode::named(value).unwrap_or(Mode::VerifyFull)),
                "sslaccept" if value == "accept_invalid_certs" => {
                    implied_mode = implied_mode.or(Some(Mode::Require))
                }
                "sslaccept" => must_verify = true,
                "sslidentity" | "sslpassword" => {
                    return Err("give a client certificate as PEM files without a password, in `sslcert` and `sslkey`".into());
                }
                _ if IGNORED_OPTIONS.split_whitespace().any(|option| option == name) => {}
                _ => for_driver.push(pair),
            }
            shown.extend((name != "password").then_some(pair));
        }
        tls.mode = tls.mode.or(implied_mode);
        if must_verify && tls.mode != Some(Mode::Disable) {
            tls.mode = Some(Mode::VerifyFull);
        }
        // Prisma uses `sslcert` for the certificate of the server's authority.
        if tls.key.is_none() && tls.roots.is_none() {
            tls.roots = tls.certificate.take();
        }
        let url = |pairs: &[&str]| {
            let at = if user.is_empty() { "" } else { "@" };
            let mark = if pairs.is_empty() { "" } else { "?" };
            format!("{scheme}://{user}{at}{place}{mark}{}", pairs.join("&"))
        };
        let mut config = url(&for_driver).parse::<Config>().map_err(|error| with_causes(&error))?;
        if let Some(password) = password {
            config.password(password);
        }
        if let Some(schema) = schema {
            let name = schema.replace('"', "\"\"").replace('\\', r"\\").replace(char::is_whitespace, r"\ ");
            // `public` stays on the path, because extensions are usually installed there.
            let options =
                format!(r#"{} -c search_path="{name}",public"#, config.get_options().unwrap_or_default());
            config.options(options);
        }
        Ok(Self { config, tls, without_password: url(&shown) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.without_password)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
