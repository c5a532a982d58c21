//! Questions to the operator, on a terminal.

use std::io::{self, IsTerminal};

use ambit_core::text::{counted, printable};
use ambit_data::init::Question;

use crate::output::{self};

pub(super) fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Returns the answers as `--owner` takes them.
pub(super) fn for_owners(questions: &[Question]) -> io::Result<Vec<String>> {
    if !questions.is_empty() {
        let tables = Vec::from_iter(questions.iter().map(|question| printable(&question.table))).join(", ");
        output::warn(format!(
            "The schema does not settle {}: {tables}.",
            counted(questions.len(), "table", "tables")
        ));
    }
    let answers =
        questions.iter().map(|it| Ok(for_owner(it)?.map(|column| format!("{}.{column}", it.table))));
    answers.filter_map(Result::transpose).collect()
}

fn for_owner(Question { table, columns }: &Question) -> io::Result<Option<&String>> {
    let numbered = || columns.iter().zip(1..).map(|(column, number): (_, u32)| (number.to_string(), column));
    let options: String =
        numbered().map(|(number, column)| format!("  {number}. {}\n", printable(column))).collect();
    loop {
        let answer = line(&format!(
            "Which column says who owns a row of {}? A row with null there belongs to nobody.\n{options}Enter alone withholds the table.",
            printable(table)
        ))?;
        let chosen =
            numbered().find(|(number, column)| *number == answer || column.eq_ignore_ascii_case(&answer));
        if chosen.is_some() || answer.is_empty() {
            return Ok(chosen.map(|(_, column)| column));
        }
    }
}

pub(super) fn whether(question: &str) -> io::Result<bool> {
    Ok(matches!(&*line(&format!("{question} [y/N]"))?.to_lowercase(), "y" | "yes"))
}

fn line(prompt: &str) -> io::Result<String> {
    output::warn(prompt);
    Ok(io::stdin().lines().next().transpose()?.unwrap_or_default().trim().into())
}
