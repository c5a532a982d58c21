//! `data_sql`.

mod constructs;
mod differential;
mod errors;
mod generator;
mod hidden;
mod limits;
mod results;
mod world;
