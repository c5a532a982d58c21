//! `--attribute NAME=VALUE`, which may be repeated.

use ambit_core::Attributes;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, error::ErrorKind};
use serde::Deserialize;
use serde_json::{Map, Value};

const ID: &str = "attribute";

/// The flags are checked together, which a derived parser cannot do.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct AttributeFlags(pub(crate) Attributes);

impl Args for AttributeFlags {
    fn augment_args(command: Command) -> Command {
        let help = "What row access can test. Repeat a name to give a list";
        command.arg(Arg::new(ID).long(ID).value_name("NAME=VALUE").action(ArgAction::Append).help(help))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for AttributeFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let invalid = |why: &str| clap::Error::raw(ErrorKind::ValueValidation, format!("--attribute: {why}"));
        let mut given = Map::new();
        for flag in matches.get_many::<String>(ID).into_iter().flatten() {
            let (name, value) = flag.split_once('=').ok_or_else(|| invalid("write NAME=VALUE"))?;
            let value = if value.starts_with('[') {
                value.parse().map_err(|_| invalid("write a list as JSON, such as teams=[1,2]"))?
            } else {
                Value::from(value)
            };
            match given.entry(name.trim()).or_insert(Value::Null) {
                first @ Value::Null => *first = value,
                Value::Array(values) => values.push(value),
                first => *first = vec![first.take(), value].into(),
            }
        }
        given.try_into().map(Self).map_err(|why| invalid(&format!("{why}")))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
