//! A first configuration for a database.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{
    choices::{Choices, ResolvedChoices},
    error::InitError,
    meaning::Project,
    ownership::{self, Ownership, WithheldReason},
    record::InitRecord,
    survey::{SampleFailures, Sampler, Survey},
    text::{ConfigText, Decisions},
};
use crate::execute::Database;

pub struct Proposal {
    /// Each table's name and outcome, in the schema's order.
    pub outcomes: Vec<(String, Outcome)>,
    pub writable: Vec<String>,
    /// The columns of offered tables that are left out, each as `TABLE.COLUMN` with the reason.
    pub withheld_columns: Vec<(String, &'static str)>,
    /// Answering them raises no further question.
    pub questions: Vec<Question>,
    /// Decisions that the operator should look at.
    pub review: Vec<String>,
    /// Flags that were followed, and that look like mistakes.
    pub warnings: Vec<String>,
    pub record: InitRecord,
    /// The text of a first file for `ambit test`.
    pub tests: Option<String>,
    text: ConfigText,
}

/// What the proposal does with a table, in words for the operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The text says how its rows get their tenant.
    Scoped(String),
    Shared,
    /// The text says why, and what would change that.
    Withheld(String),
}

/// A table that is withheld until one of these columns is chosen as its owner.
pub struct Question {
    pub table: String,
    pub columns: Vec<String>,
}

impl Proposal {
    pub async fn new(database: &dyn Database, choices: &Choices) -> Result<Self, InitError> {
        let schema = database.schema().await?;
        let chosen = ResolvedChoices::resolve(choices, &schema)?;
        let project = Project::read(choices.project.as_deref())?;
        let sampler = Sampler { database, failures: &SampleFailures::default() };
        let survey = Survey::take(&schema, chosen.tenant.as_ref(), sampler).await;
        let ownerships = ownership::resolve(&survey, &chosen, HashMap::new(), sampler).await;
        let warnings =
            ownerships.risky_sharing(&chosen).into_iter().chain(sampler.failures.warning()).collect();
        let decisions = Decisions::new(&survey, ownerships, &chosen, project)?;

        let review = decisions.review(&Vec::from_iter(decisions.offered()));
        let withheld_columns = decisions.offered().flat_map(|table| {
            table.withheld.iter().map(|(column, why)| (format!("{}.{}", table.name(), column.name), *why))
        });
        Ok(Self {
            outcomes: outcomes(&decisions),
            writable: chosen.writable.iter().map(ToString::to_string).collect(),
            withheld_columns: withheld_columns.collect(),
            questions: questions(&decisions),
            warnings,
            record: record(&decisions, choices),
            tests: decisions.tests_text(),
            text: ConfigText::of(&decisions, &review),
            review,
        })
    }

    /// The whole configuration in one file.
    pub fn to_toml(&self, url: &str) -> String {
        self.text.main_file(url, None)
    }

    /// The main file, and the files of the folder that it includes. With few entities, there are no such files.
    pub fn to_files(&self, url: &str, folder: &str) -> (String, IndexMap<String, String>) {
        match self.text.has_many_entities() {
            true => (self.text.main_file(url, Some(folder)), self.text.entity_files()),
            false => (self.to_toml(url), IndexMap::new()),
        }
    }
}

fn outcomes(decisions: &Decisions<'_>) -> Vec<(String, Outcome)> {
    let mut withheld = IndexMap::<_, _>::from_iter(decisions.withheld());
    let mut outcomes = Vec::from_iter(decisions.survey.tables.values().map(|table| {
        let outcome = match decisions.ownership(table) {
            Ownership::Column(column) => Outcome::Scoped(format!("by {column}")),
            Ownership::Via(reference) => Outcome::Scoped(format!("through {}", reference.key.target)),
            Ownership::Condition { tables, .. } => {
                Outcome::Scoped(format!("by a condition on {}", tables.join(", ")))
            }
            Ownership::WholeTable => Outcome::Scoped("each tenant has its own".into()),
            Ownership::Shared => Outcome::Shared,
            Ownership::Withheld(_) => {
                Outcome::Withheld(withheld.shift_remove(table.name()).unwrap_or_default())
            }
        };
        (table.name().to_owned(), outcome)
    }));
    outcomes.extend(withheld.into_iter().map(|(name, why)| (name.into(), Outcome::Withheld(why))));
    outcomes
}

fn questions(decisions: &Decisions<'_>) -> Vec<Question> {
    let questions = decisions.survey.tables.values().filter_map(|table| {
        let columns = match decisions.ownership(table) {
            Ownership::Withheld(WithheldReason::SeveralOwners(columns)) => &columns[..],
            Ownership::Withheld(WithheldReason::Nullable(column) | WithheldReason::OnlyAuthor(column)) => {
                std::slice::from_ref(column)
            }
            _ => return None,
        };
        Some(Question {
            table: table.name().into(),
            columns: columns.iter().map(ToString::to_string).collect(),
        })
    });
    questions.collect()
}

pub(super) fn record(decisions: &Decisions<'_>, choices: &Choices) -> InitRecord {
    let is_decided = |ownership: &Ownership<'_>| {
        ownership.is_offered() || *ownership == Ownership::Withheld(WithheldReason::LeftOut)
    };
    let (decided, withheld): (Vec<_>, Vec<_>) =
        decisions.survey.tables.values().partition(|table| is_decided(decisions.ownership(table)));
    let tables =
        decided.iter().map(|it| (it.name().into(), it.info.column_names().map(Into::into).collect()));
    InitRecord {
        tenant: decisions.survey.tenant.as_ref().and_then(|tenant| tenant.flag().or(choices.tenant.clone())),
        project: None,
        withheld: withheld.iter().map(|table| table.name().into()).collect(),
        tables: tables.collect(),
    }
}
