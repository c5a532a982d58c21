//! `ambit evidence`: exports and verifies a run's signed evidence.

use std::path::{Path, PathBuf};

use ambit_core::{Digest, Error, ErrorCode, Reason, RunId};
use ambit_store::{Envelope, PublicKey, salted_digest};
use clap::Subcommand;
use serde::Serialize;
use serde_json::{Value, json};

use super::context::Context;
use crate::{
    caller::{CallerFlags, viewer},
    failure::Failure,
    input,
    output::{columns, print_json},
};

const UNVERIFIED: Reason = Reason::new(ErrorCode::BadRequest, "evidence_unverified");

#[derive(Subcommand)]
pub(crate) enum Evidence {
    /// Print a finished run's evidence, as a signed DSSE envelope
    Export {
        run: RunId,
        #[command(flatten)]
        caller: CallerFlags,
    },
    /// Print the public key that verifies evidence
    Key,
    /// Check evidence against a public key. It needs no configuration or journal
    Verify {
        file: PathBuf,
        /// As `ambit evidence key` printed it
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// Also check that this is the run's output, as `ambit runs artifacts --json` printed it
        #[arg(long, value_name = "FILE")]
        artifacts: Option<PathBuf>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Verified {
    verified: bool,
    evidence_digest: Digest,
    statement: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Value>,
}

impl Evidence {
    pub(super) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::Export { run, caller } => {
                let engine = context.existing_engine(&None).await?;
                Ok(print_json(&engine.runs().evidence(viewer(&caller.caller_if_named()), &run).await?)?)
            }
            Self::Key => {
                let config = context.read_config()?;
                config.existing_ledger().await?;
                config
                    .journal_place()
                    .ok_or_else(|| Failure::usage("a journal in memory has no key that lasts"))?;
                let key = config.ledger().await?.public_key().to_string();
                context.output.show(&json!({ "publicKey": key }), |_| key.clone())
            }
            Self::Verify { file, key, artifacts } => {
                let key = read(&key, "a key", |text| {
                    // The key may have been saved with `--json`.
                    let saved: Value = text.parse().unwrap_or_default();
                    saved["publicKey"].as_str().unwrap_or(text).parse::<PublicKey>()
                })?;
                let envelope = read(&file, "a DSSE envelope", |text| serde_json::from_str(text))?;
                let mut verified = verify(&envelope, &key)?;
                if let Some(file) = artifacts {
                    verified.add_output(&read(&file, "JSON", str::parse)?)?;
                }
                context.output.show(&verified, describe)
            }
        }
    }
}

fn read<T, E: ToString>(
    file: &Path,
    kind: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Failure> {
    let text = input::file(file).map_err(|why| Failure::usage(format!("{}: {why}", file.display())))?;
    let unusable =
        |why: E| Error::new(UNVERIFIED, format!("{} is not {kind}: {}.", file.display(), why.to_string()));
    Ok(parse(&text).map_err(unusable)?)
}

pub(super) fn verify(envelope: &Envelope, key: &PublicKey) -> Result<Verified, Error> {
    let (statement, evidence_digest) = envelope
        .verify(key)
        .map_err(|why| Error::new(UNVERIFIED, format!("The evidence does not verify: {why}.")))?;
    Ok(Verified { verified: true, evidence_digest, statement, output: None })
}

impl Verified {
    fn add_output(&mut self, listed: &Value) -> Result<(), Error> {
        let artifact = &listed["artifacts"][0];
        let salt = artifact["salt"].as_str().unwrap_or_default();
        let content = &artifact["content"];
        let stated = &self.statement["predicate"]["artifacts"][0]["saltedDigest"];
        if salted_digest(salt, content).is_none_or(|digest| *stated != json!(digest)) {
            return Err(Error::new(
                UNVERIFIED,
                "The evidence verifies, but this artifact is not its run's output.",
            ));
        }
        self.output = Some(content.clone());
        Ok(())
    }
}

pub(super) fn describe(verified: &Verified) -> String {
    let run = &verified.statement["predicate"];
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let facts = [
        ("Run", &run["runId"]),
        ("Status", &run["status"]),
        ("Reason", &run["reason"]),
        ("Agent", &run["agent"]["name"]),
        ("Tenant", &run["tenant"]),
        ("Ended", &run["endedAt"]),
        ("Evidence", &json!(verified.evidence_digest)),
        ("Output", verified.output.as_ref().unwrap_or(&Value::Null)),
    ];
    let facts =
        facts.into_iter().filter(|(_, fact)| !fact.is_null()).map(|(name, fact)| [name.into(), text(fact)]);
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let decisions = items(&run["decisions"]["items"]).into_iter().map(|decision| {
        let rules: Vec<_> = items(&decision["rules"]["items"]).iter().map(text).collect();
        let why =
            if rules.is_empty() { text(&decision["reason"]) } else { format!("by {}", rules.join(", ")) };
        [text(&decision["effect"]), format!("{} × {}, {why}", decision["count"], text(&decision["tool"]))]
    });
    let list =
        |name: &str| items(&run[name]).iter().map(|line| format!("\n  - {}", text(line))).collect::<String>();
    format!(
        "The evidence is signed by this key, and unchanged.\n{}\nIt supports:{}\nIt does not prove:{}",
        columns(facts.chain(decisions)),
        list("supports"),
        list("doesNotProve"),
    )
}
