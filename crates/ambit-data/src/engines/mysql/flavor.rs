//! What differs between MySQL and MariaDB.

use crate::error::DatabaseError;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Flavor {
    MySql,
    MariaDb,
}

impl Flavor {
    /// From `VERSION()`. It fails for a server that is too old.
    pub(super) fn of(version: &str) -> Result<Self, DatabaseError> {
        let numbers =
            Vec::from_iter(version.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()));
        match version.contains("MariaDB") {
            true if numbers[..] >= [10, 11][..] => Ok(Self::MariaDb),
            false if numbers[..] >= [8, 0, 19][..] => Ok(Self::MySql),
            _ => Err(DatabaseError::Refused(format!(
                "Ambit needs MySQL 8.0.19 or MariaDB 10.11, and this is {version}"
            ))),
        }
    }

    /// The collation that sorts by code point, and does not ignore trailing spaces.
    pub(super) fn exact_collation(self) -> &'static str {
        match self {
            Self::MySql => "utf8mb4_0900_bin",
            Self::MariaDb => "utf8mb4_nopad_bin",
        }
    }
}
