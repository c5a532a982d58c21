//! Proposes a configuration for a database. What is uncertain is withheld, with the flag that would settle it.
//!
//! | Module | Job |
//! |---|---|
//! | `choices` | The operator's flags |
//! | `survey` | What the schema, the names and a sample of rows say about each table |
//! | `ownership` | How each table's rows find their tenant |
//! | `meaning` | Titles, money and labels |
//! | `text` | The files, and what to review in them |
//! | `proposal`, `update` | A new configuration, and edits to one after a migration |

mod choices;
mod error;
mod meaning;
mod ownership;
mod proposal;
mod record;
mod survey;
mod text;
mod update;

pub use self::{
    choices::Choices,
    error::InitError,
    proposal::{Outcome, Proposal, Question},
    record::InitRecord,
    update::{ConfigFile, Existing, Update},
};
