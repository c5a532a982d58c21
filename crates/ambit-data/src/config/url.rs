//! A database's URL, which chooses its engine.

use std::{fmt, path::PathBuf, str::FromStr};

use ambit_postgres::Address;
use schemars::JsonSchema;
use serde::Deserialize;

/// Where a database is. It is displayed without its password.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum DatabaseUrl {
    Sqlite(PathBuf),
    Postgres(Box<Address>),
}

impl DatabaseUrl {
    pub fn has_password(&self) -> bool {
        matches!(self, Self::Postgres(address) if address.has_password())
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
            Some(("prisma" | "prisma+postgres", _)) => Err(
                "this is the URL of Prisma's own proxy; use the direct one, which starts with `postgres://`"
                    .into(),
            ),
            Some(("sqlite", path)) if !["", "//"].contains(&path) => {
                Ok(Self::Sqlite(path.strip_prefix("//").unwrap_or(path).into()))
            }
            _ => Err("write `sqlite:PATH` or `postgres://USER@HOST/DATABASE`".into()),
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
        }
    }
}
