//! Checks what an entity says about the meaning of its data: labels, money and the title of a row.

use ambit_core::{KeyPath, text::quoted};
use indexmap::IndexMap;

use super::{draft::EntityDraft, findings::Findings};
use crate::{
    catalog::title::Title,
    config::MoneySpec,
    error::Rejection,
    schema::{Column, NativeType},
    value::{Code, Currency, Kind, Labels, MAX_LABELS, Money},
};

const MAX_MONEY_SCALE: u8 = 18;

impl EntityDraft<'_> {
    /// Gives a column or computed field its labels and its unit. One that no longer fits is left off.
    pub(super) fn add_meaning(&self, column: &mut Column, findings: &mut Findings) {
        let is_for_it = |name: &&String| self.spelling_of(name) == column.name;
        let labels = self.spec.labels.iter().find(|(name, _)| is_for_it(name));
        let money = self.spec.money.iter().find(|(name, _)| is_for_it(name));
        if let Some((name, written)) = labels {
            let at = self.at.join("labels").join(name.as_str());
            column.labels = findings.accept(&at, read_labels(written, column)).map(Into::into);
        }
        if let Some((name, written)) = money {
            let at = self.at.join("money").join(name.as_str());
            column.money = findings.accept(&at, self.read_money(written, column)).map(Into::into);
        }
    }

    /// Reports labels and units for which there is no column.
    pub(super) fn check_meaning(&self, findings: &mut Findings) {
        let labelled = self.spec.labels.keys().map(|name| ("labels", name));
        for (key, name) in labelled.chain(self.spec.money.keys().map(|name| ("money", name))) {
            if let (Err(why), false) = (self.column(name), self.spec.computed.contains_key(name)) {
                self.report_missing_field(name, &self.at.join(key).join(name.as_str()), &why, findings);
            }
        }
    }

    pub(super) fn title(&self, findings: &mut Findings) -> Option<Title> {
        let at: KeyPath = self.at.join("title");
        let field_name = |typed: &str| {
            let mut columns = self.fields.iter().map(|field| &field.column);
            let found =
                columns.find(|column| column.field_name() == typed || column.name == self.spelling_of(typed));
            found.map(|column| column.field_name().to_owned()).ok_or_else(|| {
                self.report_missing_field(typed, &at, &self.not_among_fields(typed), findings);
            })
        };
        Title::parse(self.spec.title.as_deref()?, field_name).ok()
    }

    fn read_money(&self, written: &MoneySpec, column: &Column) -> Result<Money, Rejection> {
        let currency = match (&written.currency, &written.currency_field) {
            (Some(currency), None) => Currency::Fixed(currency.clone()),
            (None, Some(name)) if !self.lists_field(name) => {
                return Err(Rejection::Mistake(format!(
                    "list {} in `fields`, as its currency",
                    quoted(name)
                )));
            }
            (None, Some(name)) => Currency::InField(self.spec.rename.get(name).unwrap_or(name).clone()),
            (None, None) => Currency::Unnamed,
            (Some(_), Some(_)) => {
                return Err(Rejection::Mistake("write either `currency` or `currency_field`".into()));
            }
        };
        if written.scale > MAX_MONEY_SCALE {
            Err(Rejection::Mistake(format!("`scale` is a number of digits, and at most {MAX_MONEY_SCALE}")))
        } else if column.labels.is_some() {
            Err(Rejection::Mistake("a field has labels or holds money, not both".into()))
        } else if !column.kind.is_number() && column.kind != Kind::Any {
            Err(Rejection::Mismatch(format!("money is a number, and this is {}", column.kind)))
        } else {
            Ok(Money { scale: written.scale, currency })
        }
    }
}

fn read_labels(written: &IndexMap<String, String>, column: &Column) -> Result<Labels, Rejection> {
    if written.len() > MAX_LABELS {
        return Err(Rejection::Mistake(format!(
            "a field has at most {MAX_LABELS} labels; offer a table of them"
        )));
    }
    let are_integers = written.keys().all(|code| code.parse::<i64>().is_ok());
    let code = |text: &String| match (column.kind, &column.native) {
        (Kind::Integer, _) => {
            text.parse().map(Code::Integer).map_err(|_| format!("{} is no integer", quoted(text)))
        }
        (Kind::Any, _) if let (true, Ok(integer)) = (are_integers, text.parse()) => {
            Ok(Code::Integer(integer))
        }
        (_, Some(NativeType::Enum { labels, .. })) if !labels.contains(text) => {
            Err(format!("the column's enum has no {}", quoted(text)))
        }
        (_, Some(NativeType::Uuid | NativeType::Opaque)) => Err("only integers and text have labels".into()),
        (Kind::Text | Kind::Any, _) => Ok(Code::Text(text.clone())),
        (kind, _) => Err(format!("only integers and text have labels, and this is {kind}")),
    };
    let pairs = written.iter().map(|(text, label)| Ok((code(text)?, label.clone())));
    Labels::new(pairs.collect::<Result<_, String>>().map_err(Rejection::Mismatch)?)
        .map_err(Rejection::Mistake)
}
