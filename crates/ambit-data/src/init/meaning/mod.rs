//! Proposes what columns mean: a title for rows, which numbers are money, and labels for codes.

mod checks;
mod comments;
mod labels;
mod names;
mod prisma;
mod project;
mod rails;
mod source;

pub(super) use self::{
    labels::labels,
    names::{Money, fill, looks_like_a_code, money, title},
    project::Project,
};
