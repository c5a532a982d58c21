use super::{PRESENT, Proposed, RESENT, SPARE_ROW, Shape, Trial, UNKNOWN, writes};
use crate::support::{Project, eventually};

const BEFORE: &str = "killed before the commit";
const BETWEEN: &str = "killed between the commits";

/// Locking the database stops the write after its intent, and locking the journal then stops it after its commit.
fn kill(trial: &mut Trial<'_>, write: &Proposed, after_the_commit: bool) -> bool {
    let mut lock = trial.project.sql("app.db", "BEGIN IMMEDIATE");
    trial.approve(write, |trial| {
        eventually(|| trial.run(write)["eventTypes"].to_string().contains("ToolCallAllowed").then_some(()));
        if after_the_commit {
            lock = trial.project.sql(".ambit/journal.db", "BEGIN IMMEDIATE");
            eventually(|| (trial.rows(write) > 0).then_some(()));
        }
        trial.kill(lock);
    })
}

#[test]
fn no_approved_write_is_lost_or_doubled() {
    write_under_faults(Shape::Single);
}

#[test]
fn no_approved_change_set_is_lost_doubled_or_partial() {
    write_under_faults(Shape::ChangeSet);
}

fn write_under_faults(shape: Shape) {
    for receipts in [true, false] {
        let project = Project::bare();
        project.sql("app.db", "CREATE TABLE entries (id INTEGER PRIMARY KEY, account_id INTEGER, n INTEGER)");
        project.sql("app.db", SPARE_ROW);
        let count = |project: &Project, condition: &str| {
            project.select(&format!("SELECT count(*) FROM entries WHERE {condition}"))
        };
        let mut trial = Trial::new(project, "sqlite:app.db", shape, receipts, Box::new(count));
        for _ in 0..writes() / 5 {
            trial.write("no fault", Trial::undisturbed);
            for (fault, after_the_commit) in [(BEFORE, false), (BETWEEN, true)] {
                trial.write(fault, |trial, write| kill(trial, write, after_the_commit));
                trial.write("killed at random", Trial::killed_at_random);
            }
        }
        let counts = trial.finish(&format!("SQLite, receipts: {receipts}"));
        let [before, between] = if receipts { [RESENT, PRESENT] } else { [UNKNOWN; 2] };
        assert_eq!([counts[&(BEFORE, before)], counts[&(BETWEEN, between)]], [writes() / 5; 2]);
        assert!(!(receipts && counts.keys().any(|(_, ending)| *ending == UNKNOWN)));
    }
}
