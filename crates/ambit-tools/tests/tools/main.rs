#![cfg(test)]

mod process;
mod reach;
mod root;
