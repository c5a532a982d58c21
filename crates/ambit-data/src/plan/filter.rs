//! Turns a request's conditions into predicates.

use std::mem;

use ambit_core::{Error, text::quoted};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{
    limit::at_most,
    request::{Condition, Conditions, Operator},
    resolver::Resolver,
    select::{Comparison, Expr, Operand, Predicate, TextMatch},
};
use crate::value::{Code, Instant, Kind, Literal, folded};

const MAX_CONDITIONS: usize = 200;
const MAX_LIST: usize = 1000;
const MAX_VALUES: usize = 5000;
const MAX_PATTERN_BYTES: usize = 4096;

impl Resolver<'_> {
    /// The predicates that must all hold.
    pub(super) fn filter(&mut self, conditions: &mut Conditions) -> Result<Vec<Predicate>, Error> {
        let Conditions { all, any } = conditions;
        at_most(MAX_CONDITIONS, all.len() + any.len(), "conditions")?;
        let mut values = 0;
        let mut predicates = |conditions: &mut [Condition]| -> Result<Vec<_>, Error> {
            let predicate = |condition: &mut Condition| {
                let operand = self.field(&mut condition.field)?;
                let predicate = ConditionPlanner { operand, zone: self.view.zone, condition }.predicate()?;
                values += condition.value.as_array().map_or(1, Vec::len);
                at_most(MAX_VALUES, values, "values in its conditions").map(|()| predicate)
            };
            conditions.iter_mut().map(predicate).collect()
        };
        let mut all = predicates(all)?;
        let any = predicates(any)?;
        all.extend((!any.is_empty()).then_some(Predicate::Any(any)));
        Ok(all)
    }

    /// The predicate that some searchable field which the caller may see contains the text.
    pub(super) fn search(&self, text: &str) -> Result<Predicate, Error> {
        at_most(MAX_PATTERN_BYTES, text.len(), "bytes of text to search for")?;
        let operands = self.view.searched(self.root).map(Operand::root);
        let matches: Vec<_> =
            operands.map(|operand| text_match(operand, TextMatch::Contains, text)).collect();
        if matches.is_empty() {
            let entity = quoted(self.root.name.as_str());
            let message = format!("{entity} has no field to search. Put a condition on a field instead.");
            return Err(Error::invalid_arguments(message));
        }
        Ok(Predicate::Any(matches))
    }
}

/// In a field with labels, it is the labels that are searched.
fn text_match(operand: Operand, how: TextMatch, text: &str) -> Predicate {
    let Some(labels) = &operand.column.labels else { return Predicate::Text(operand, how, text.into()) };
    let text = folded(text);
    let matching = labels.iter().filter(|(_, label)| match how {
        TextMatch::Contains => folded(label).contains(&text),
        TextMatch::StartsWith => folded(label).starts_with(&text),
    });
    let has_code =
        |(code, _): (&Code, _)| Predicate::Compare(operand.clone(), Comparison::Equal, code.to_literal());
    Predicate::Any(matching.map(has_code).collect())
}

/// Plans one condition whose field has been resolved.
struct ConditionPlanner<'a> {
    operand: Operand,
    zone: &'a TimeZone,
    condition: &'a mut Condition,
}

impl ConditionPlanner<'_> {
    fn predicate(mut self) -> Result<Predicate, Error> {
        let not = |predicate| Predicate::Not(Box::new(predicate));
        match self.condition.op {
            Operator::Eq => self.literal(self.kind()).map(|literal| self.one_of(vec![literal])),
            Operator::Ne => self.literal(self.kind()).map(|literal| not(self.one_of(vec![literal]))),
            Operator::In => self.list().map(|literals| self.one_of(literals)),
            Operator::NotIn => self.list().map(|literals| not(self.one_of(literals))),
            Operator::Lt => self.bound(Comparison::Less),
            Operator::Lte => self.bound(Comparison::LessOrEqual),
            Operator::Gt => self.bound(Comparison::Greater),
            Operator::Gte => self.bound(Comparison::GreaterOrEqual),
            Operator::Contains => self.text(TextMatch::Contains),
            Operator::StartsWith => self.text(TextMatch::StartsWith),
            Operator::IsNull => self.is_null(),
            Operator::NotNull => self.is_null().map(not),
        }
    }

    fn kind(&self) -> Kind {
        self.operand.column.kind
    }

    fn mistake(&self, why: &str) -> Error {
        let field = &self.condition.field;
        Error::invalid_arguments(format!("In the condition on {}: {why}.", quoted(field)))
            .with_details(json!({ "field": field }))
    }

    fn parse(&self, value: &Value, kind: Kind) -> Result<Literal, Error> {
        if value.is_null() {
            return Err(self.mistake("a `value` is required; to test for null, use `is_null` or `not_null`"));
        }
        if kind == Kind::Json {
            return Err(self.mistake("JSON takes only `contains`, `starts_with`, `is_null` and `not_null`"));
        }
        let own = (kind == self.kind()
            && !matches!(self.condition.op, Operator::Contains | Operator::StartsWith))
        .then_some(&self.operand.column);
        own.map_or_else(
            || Ok(Literal::parse(value, kind, self.zone)?),
            |column| Literal::for_column(value, column, self.zone),
        )
        .map_err(|wanted| self.mistake(&format!("the value must be {wanted}")))
    }

    fn literal(&mut self, kind: Kind) -> Result<Literal, Error> {
        let literal = self.parse(&self.condition.value, kind)?;
        self.condition.value = self.operand.column.canonical(&literal);
        Ok(literal)
    }

    fn list(&mut self) -> Result<Vec<Literal>, Error> {
        let values = match mem::take(&mut self.condition.value) {
            Value::Array(values) => values,
            // Models send a list as a JSON string, and the input schema cannot tell that from an ordinary string.
            Value::String(text) => match serde_json::from_str(&text) {
                Ok(values) => values,
                Err(_) if text.contains(',') => {
                    return Err(self.mistake("the value must be a list, such as [\"a\", \"b\"]"));
                }
                Err(_) => vec![Value::String(text)],
            },
            single => vec![single],
        };
        at_most(MAX_LIST, values.len(), "values in one list")?;
        let literals =
            values.iter().map(|value| self.parse(value, self.kind())).collect::<Result<Vec<_>, _>>()?;
        self.condition.value =
            literals.iter().map(|literal| self.operand.column.canonical(literal)).collect();
        Ok(literals)
    }

    /// The start and end of the day that a bare date stands for, if the field is a timestamp.
    fn day(&self, literal: &Literal) -> Option<(Literal, Literal)> {
        let (Literal::Date(date), Kind::Timestamp) = (literal, self.kind()) else { return None };
        let (start, end) = Instant::day(*date, self.zone);
        Some((Literal::Instant(start), Literal::Instant(end)))
    }

    fn compare(&self, comparison: Comparison, literal: Literal) -> Predicate {
        Predicate::Compare(self.operand.clone(), comparison, literal)
    }

    fn quoted_integer(&self, literal: &Literal) -> Option<Literal> {
        literal.as_quoted_integer().filter(|_| self.kind() == Kind::Any)
    }

    fn one_of(&self, literals: Vec<Literal>) -> Predicate {
        let (days, others): (Vec<_>, Vec<_>) =
            literals.into_iter().partition(|literal| self.day(literal).is_some());
        let exact: Vec<_> = others
            .into_iter()
            .flat_map(|literal| literal.other_spelling(&self.operand.column).into_iter().chain([literal]))
            .collect();
        let mut choices = Vec::from_iter(self.on_days(days));
        match exact.as_slice() {
            [] => {}
            [only] => choices.push(self.compare(Comparison::Equal, only.clone())),
            _ => choices.push(Predicate::OneOf(self.operand.clone(), exact)),
        }
        Predicate::Any(choices)
    }

    /// One range around all the days lets an index serve. A range for each day would take seconds to compile.
    fn on_days(&self, days: Vec<Literal>) -> Option<Predicate> {
        let dates =
            || days.iter().filter_map(|day| if let Literal::Date(date) = day { Some(*date) } else { None });
        let ((start, _), (_, end)) =
            (self.day(&Literal::Date(dates().min()?))?, self.day(&Literal::Date(dates().max()?))?);
        let mut tests =
            vec![self.compare(Comparison::GreaterOrEqual, start), self.compare(Comparison::Less, end)];
        tests.extend(
            (days.len() > 1).then(|| Predicate::OnDays(self.operand.clone(), days, self.zone.clone())),
        );
        Some(Predicate::All(tests))
    }

    fn bound(&mut self, comparison: Comparison) -> Result<Predicate, Error> {
        // A bound with a fraction, such as "more than 2.5", makes sense for whole numbers too.
        let literal = match self.literal(self.kind()) {
            Err(error) if self.kind() == Kind::Integer => self.literal(Kind::Float).map_err(|_| error)?,
            other => other?,
        };
        Ok(match (self.day(&literal), comparison) {
            (Some((_, end)), Comparison::LessOrEqual) => self.compare(Comparison::Less, end),
            (Some((_, end)), Comparison::Greater) => self.compare(Comparison::GreaterOrEqual, end),
            (Some((start, _)), _) => self.compare(comparison, start),
            (None, _) => self.compare(comparison, self.quoted_integer(&literal).unwrap_or(literal)),
        })
    }

    fn text(&mut self, how: TextMatch) -> Result<Predicate, Error> {
        if !self.kind().may_hold_text() && self.operand.column.labels.is_none() {
            let kind = self.kind();
            return Err(
                self.mistake(&format!("its type is {kind}, not text, so use `eq`, or `gte` and `lte`"))
            );
        }
        self.condition.value = self.parse(&self.condition.value, Kind::Text)?.canonical();
        let text = self.condition.value.as_str().unwrap_or_default();
        at_most(MAX_PATTERN_BYTES, text.len(), "bytes of text to search for")?;
        Ok(text_match(self.operand.clone(), how, text))
    }

    fn is_null(&mut self) -> Result<Predicate, Error> {
        // A caller who sends `false` means the opposite test, and ignoring that would answer the wrong question.
        let value = mem::take(&mut self.condition.value);
        if !(value.is_null() || value == true || value == "") {
            return Err(self.mistake("`is_null` and `not_null` take no value"));
        }
        Ok(Predicate::IsNull(Expr::Stored(self.operand.clone())))
    }
}
