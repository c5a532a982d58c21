#![cfg(test)]

mod agents;
mod calls;
mod contract;
mod evidence;
mod faults;
mod formats;
mod heads;
mod layers;
mod manual;
mod metadata;
mod observing;
mod outsiders;
mod plain_calls;
mod postgres;
mod record;
mod replicas;
mod serve;
mod setup;
mod sources;
mod stdio;
mod support;
mod writes;
