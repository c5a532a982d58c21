//! Brings into an existing configuration what migrations have changed, and keeps the operator's edits and comments.

mod columns;
mod edit;
mod existing;
mod tables;

pub use self::{
    existing::{ConfigFile, Existing},
    tables::Update,
};
