#![cfg(test)]

mod agents;
mod calls;
mod contract;
mod evidence;
mod faults;
mod heads;
mod layers;
mod metadata;
mod observing;
mod outsiders;
mod postgres;
mod record;
mod replicas;
mod serve;
mod setup;
mod sources;
mod stdio;
mod support;
mod writes;
