//! The driver asks a run's state machine what is next, does it, and appends what happened.

mod calls;
mod model_turn;
mod output;
mod recall;
mod reconcile;
mod spending;
pub(crate) mod state;
mod steps;
mod transcript;
