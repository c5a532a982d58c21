//! An approval in words for people. Every head shows these sentences, so they say the same everywhere.
//!
//! All that they state comes from the preview and the journal. What a person or a model wrote is quoted as theirs.

use ambit_core::{
    Mark, UserId,
    text::{counted, visible},
};
use serde::{Serialize, Serializer};

use super::{approval_outcome::ApprovalOutcome, approval_view::ApprovalView};
use crate::definitions::preview_layout::{PreviewLayout, Section, escaped};

/// All of its texts are escaped, apart from the words in `quotes`.
pub struct Description<'a> {
    /// Such as `Ann Lee (7) asks, through the agent assistant`.
    pub asker: String,
    pub quotes: Vec<Quote<'a>>,
    /// Its notes end with whether the change can be undone.
    pub layout: PreviewLayout,
}

pub struct Quote<'a> {
    pub label: &'static str,
    pub words: &'a str,
}

impl ApprovalView {
    pub fn description(&self) -> Description<'_> {
        let agent = self
            .origin
            .agent
            .as_ref()
            .map(|agent| format!(", through the agent {}", escaped(agent.as_str())));
        let undo = self.undoes.as_ref().map(|_| " to undo an earlier change");
        let who = self
            .requester
            .as_ref()
            .map_or("Someone".into(), |user| person(user, self.requester_name.as_deref()));
        let reason = match agent {
            Some(_) => "The model's reason, in its own words",
            None => "The reason given, perhaps in a model's words",
        };
        let quotes = [("Their request", &self.origin.request), (reason, &self.origin.reason)];
        let quotes =
            quotes.into_iter().filter_map(|(label, words)| Some(Quote { label, words: words.as_deref()? }));
        let mut layout =
            if self.rows_hidden { PreviewLayout::default() } else { PreviewLayout::from(&*self.preview) };
        layout.notes.extend(self.notes());
        Description {
            asker: format!("{who} asks{}{}", undo.unwrap_or_default(), agent.unwrap_or_default()),
            quotes: quotes.collect(),
            layout,
        }
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let sources = |mark| {
            Some(Vec::from_iter(self.origin.seen.sources(mark).map(escaped)).join(", "))
                .filter(|it| !it.is_empty())
        };
        let notes = [
            sources(Mark::Untrusted).map(|sources| {
                format!("Before this, the model read text from outsiders, in {sources}. That text may have told it to do this.")
            }),
            sources(Mark::Sensitive).map(|sources| format!("It has read sensitive data, in {sources}.")),
            self.rows_hidden.then(|| "You may not see its rows.".into()),
            (self.hidden > 0).then(|| {
                let written = match self.hidden_written {
                    0 => String::new(),
                    all if all == self.hidden => ", which this writes".into(),
                    some => format!(", of which this writes {some}"),
                };
                format!("Your roles hide {}{written}.", counted(self.hidden, "field", "fields"))
            }),
            self.reason_hidden.then(|| "Your roles hide why it was asked for.".into()),
            self.undoable
                .map(|undoable| format!("This {} be undone.", if undoable { "can" } else { "cannot" })),
        ];
        notes.into_iter().flatten()
    }

    /// The description as lines of text. A large change set is summarized.
    pub fn lines(&self) -> Vec<String> {
        self.description().lines(self)
    }

    /// Like [`Self::lines`], with each row of a summarized set after the summary.
    pub fn lines_with_every_row(&self) -> Vec<String> {
        let description = self.description();
        let mut lines = description.lines(self);
        if description.layout.is_summary {
            lines.extend([String::new(), "Every row:".into()]);
            lines.extend(
                self.preview.rows().iter().flat_map(|row| Vec::from_iter(Section::of_row(row).lines())),
            );
        }
        lines
    }

    /// What has become of it, and who decided.
    pub fn outcome_text(&self) -> String {
        let by = |approved| {
            let deciders = self.decisions.iter().filter(|decision| decision.approved == approved);
            let names =
                Vec::from_iter(deciders.map(|decision| person(&decision.user, decision.name.as_deref())));
            if names.is_empty() { String::new() } else { format!(" by {}", names.join(" and ")) }
        };
        let approved = format!("Approved{}", by(true));
        let change = if self.writes { "change" } else { "call" };
        match &self.outcome {
            ApprovalOutcome::Waiting if self.decisions.is_empty() => {
                format!("It waits for {}. Nothing was changed yet.", self.awaited())
            }
            ApprovalOutcome::Waiting => {
                format!(
                    "{approved}. It waits for another approver: {}. Nothing was changed yet.",
                    self.awaited()
                )
            }
            ApprovalOutcome::Executing => {
                format!("{approved}. The {change} is being made. It is not confirmed yet.")
            }
            ApprovalOutcome::Done => format!("{approved}. The {change} was made."),
            ApprovalOutcome::Stale => {
                format!(
                    "{approved}, but it was stale: the data or the rules had changed since. Nothing was changed."
                )
            }
            ApprovalOutcome::Failed { error } => {
                format!(
                    "{approved}, but it failed, and nothing was changed. {}",
                    escaped(error.message_for_people().trim_end_matches(" Nothing was changed."))
                )
            }
            ApprovalOutcome::Unknown => {
                format!("{approved}. It is not known whether the change was made. An operator must check.")
            }
            ApprovalOutcome::Rejected => format!("Rejected{}. Nothing was changed.", by(false)),
            ApprovalOutcome::Expired => "It expired before it was approved. Nothing was changed.".into(),
            ApprovalOutcome::Withdrawn => "It was withdrawn. Nothing was changed.".into(),
        }
    }
}

impl Description<'_> {
    fn lines(&self, approval: &ApprovalView) -> Vec<String> {
        let quotes = self
            .quotes
            .iter()
            .map(|Quote { label, words }| format!("{label}: {}", visible(&(*words).into())));
        let tool = approval.preview.rows().is_empty().then(|| format!("Use the tool {}", approval.tool));
        [format!("{}.", self.asker)]
            .into_iter()
            .chain(quotes)
            .chain(tool)
            .chain(self.layout.lines())
            .collect()
    }
}

/// People choose their own names, so the id is always shown too.
pub fn person(user: &UserId, name: Option<&str>) -> String {
    let user = escaped(user.as_str());
    name.map_or_else(|| user.clone(), |name| format!("{} ({user})", escaped(name)))
}

impl Serialize for ApprovalView {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Described<'a> {
            #[serde(flatten, serialize_with = "ApprovalView::serialize")]
            approval: &'a ApprovalView,
            description: String,
        }
        Described { approval: self, description: self.lines().join("\n") }.serialize(serializer)
    }
}
