#![cfg(test)]

mod calls;
mod contract;
mod evidence;
mod keys;
mod postgres;
mod sqlite;
mod support;
mod tampering;
