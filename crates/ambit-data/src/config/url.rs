//! A database's URL, which chooses its engine.

use std::{fmt, path::PathBuf, str::FromStr};

use ambit_postgres::Address;
use schemars::JsonSchema;
use serde::Deserialize;

use super::mysql_url::MySqlUrl;

/// Where a database is. It is displayed without its password.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum DatabaseUrl {
    Sqlite(PathBuf),
    Postgres(Box<Address>),
    MySql(Box<MySqlUrl>),
}

impl DatabaseUrl {
    pub fn has_password(&self) -> bool {
        match self {
            Self::Sqlite(_) => false,
            Self::Postgres(address) => address.has_password(),
            Self::MySql(url) => url.password.is_some(),
        }
    }
}

/// The error never repeats the URL, which may hold a password.
impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        match url.trim().split_once(':') {
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => {
                Ok(Self::Postgres(Box::new(url.trim().parse()?)))
            }
            // Rails writes `mysql2` or `trilogy`, and SQLAlchemy adds its driver after a `+`.
            Some((scheme, _))
                if ["mysql", "mariadb", "trilogy"].iter().any(|name| scheme.starts_with(name)) =>
            {
                Ok(Self::MySql(Box::new(url.trim().parse()?)))
            }
            Some(("prisma" | "prisma+postgres", _)) => Err(
                "this is the URL of Prisma's own proxy; use the direct one, which starts with `postgres://`"
                    .into(),
            ),
            Some(("sqlite", path)) if !["", "//"].contains(&path) => {
                Ok(Self::Sqlite(path.strip_prefix("//").unwrap_or(path).into()))
            }
            _ => {
                Err("write `sqlite:PATH`, `postgres://USER@HOST/DATABASE` or `mysql://USER@HOST/DATABASE`"
                    .into())
            }
        }
    }
}

impl TryFrom<String> for DatabaseUrl {
    type Error = String;

    fn try_from(url: String) -> Result<Self, String> {
        url.parse()
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            Self::Postgres(address) => address.fmt(f),
            Self::MySql(url) => url.fmt(f),
        }
    }
}
