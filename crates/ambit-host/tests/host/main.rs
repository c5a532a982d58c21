#![cfg(test)]

mod config;
mod fuzz;
