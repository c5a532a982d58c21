//! `ambit eval`: asks an agent questions whose answers are known, and grades it by its results.

mod command;
mod grade;
mod report;
mod table;

pub(super) use command::Eval;
