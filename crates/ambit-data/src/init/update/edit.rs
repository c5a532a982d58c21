//! Edits of TOML that leave the rest of the text as it is, and lose no comment.

use std::path::PathBuf;

use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike, Value};

use super::existing::ConfigFile;

pub(super) struct EditedFile {
    pub(super) path: PathBuf,
    document: DocumentMut,
    has_crlf: bool,
    /// New entities, which go at the end.
    pub(super) appended: String,
}

impl EditedFile {
    pub(super) fn parse(ConfigFile { path, text }: &ConfigFile) -> Result<Self, String> {
        let document = text.replace("\r\n", "\n").parse();
        let document = document.map_err(|cause| format!("cannot edit {}: {cause}", path.display()))?;
        Ok(Self { path: path.clone(), document, has_crlf: text.contains("\r\n"), appended: String::new() })
    }

    pub(super) fn finish(self) -> ConfigFile {
        let text = self.document.to_string();
        let text = if text.is_empty() { self.appended.trim_start().into() } else { text + &self.appended };
        ConfigFile { path: self.path, text: if self.has_crlf { text.replace('\n', "\r\n") } else { text } }
    }

    pub(super) fn entity(&mut self, name: &str) -> Option<EditedEntity<'_>> {
        let item = self.document.get_mut("entities")?.as_table_like_mut()?.get_mut(name)?;
        Some(EditedEntity { takes_comments: item.is_table(), table: item.as_table_like_mut()? })
    }

    /// The comments above it may be about what comes before, so they move to what comes next.
    pub(super) fn remove_entity(&mut self, name: &str) {
        let Some(entities) = self.document.get_mut("entities").and_then(Item::as_table_like_mut) else {
            return;
        };
        let Some(Item::Table(removed)) = entities.remove(name) else { return };
        let Some(comments) = with_comments(removed.decor().prefix()) else { return };
        let later = entities.iter_mut().filter_map(|(_, item)| item.as_table_mut());
        match later.filter(|table| table.position() > removed.position()).min_by_key(|table| table.position())
        {
            Some(next) => {
                let prefix = format!("{comments}{}", text(next.decor().prefix()));
                next.decor_mut().set_prefix(prefix);
            }
            None => self.document.set_trailing(format!("{comments}{}", text(Some(self.document.trailing())))),
        }
    }
}

pub(super) struct EditedEntity<'d> {
    pub(super) table: &'d mut dyn TableLike,
    takes_comments: bool,
}

impl EditedEntity<'_> {
    /// Adds lines of comment below `fields`.
    pub(super) fn comment(&mut self, lines: &str) {
        if let Some(fields) =
            self.table.get_mut("fields").and_then(Item::as_value_mut).filter(|_| self.takes_comments)
        {
            let suffix = format!("{}\n{}", text(fields.decor().suffix()), lines.trim());
            fields.decor_mut().set_suffix(suffix);
        }
    }

    /// Replaces a string, and keeps the comment after it.
    pub(super) fn set(&mut self, key: &str, to: &str) {
        let mut value = Value::from(to.replace("${", "$${"));
        match self.table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => _ = self.table.insert(key, value.into()),
        }
    }

    pub(super) fn remove(&mut self, key: &str) {
        remove_key(self.table, key).inspect(|comments| self.comment(comments));
    }

    /// Removes a member of a map such as `labels`.
    pub(super) fn remove_member(&mut self, map: &str, name: &str) {
        let map = self.table.get_mut(map).and_then(Item::as_table_like_mut);
        map.and_then(|map| remove_key(map, name)).inspect(|comments| self.comment(comments));
    }

    /// Adds a member to a map such as `labels`, unless it has one of that name.
    pub(super) fn add_member(&mut self, map: &str, name: &str, value: &Item) {
        let mut dotted = Table::new();
        dotted.set_dotted(true);
        let item = self.table.entry(map).or_insert(Item::Table(dotted));
        let is_inline = item.as_inline_table().is_some_and(|it| !it.is_dotted()) || !self.takes_comments;
        let mut value = value.clone();
        if let Some(value) = value.as_value_mut().filter(|_| is_inline) {
            value.decor_mut().clear();
        }
        if let Some(map) = item.as_table_like_mut() {
            map.entry(name).or_insert(value);
        }
    }

    pub(super) fn list(&mut self, key: &str) -> Option<&mut Array> {
        self.table.get_mut(key)?.as_array_mut()
    }
}

/// In a list of several lines, the item gets a line of its own.
pub(super) fn push(list: &mut Array, item: &str) {
    let mut value = Value::from(item.replace("${", "$${"));
    let mut trailing = text(Some(list.trailing())).to_owned();
    // Without a comma after the last item, what follows it counts as part of it.
    if let Some(last) = list.iter_mut().last().filter(|last| text(last.decor().suffix()).contains('\n')) {
        trailing.insert_str(0, text(last.decor().suffix()));
        last.decor_mut().set_suffix("");
    }
    if trailing.contains('\n') {
        value.decor_mut().set_prefix(format!("{}  ", trailing.trim_end_matches([' ', '\t'])));
        list.set_trailing("\n");
    }
    list.push_formatted(value);
}

/// What comes before an item is the layout, and the comment, of the one before it.
pub(super) fn remove_items(list: &mut Array, is_gone: impl Fn(&str) -> bool) {
    for position in (0..list.len()).rev() {
        if !list.get(position).and_then(Value::as_str).is_some_and(&is_gone) {
            continue;
        }
        let removed = list.remove(position);
        let before = text(removed.decor().prefix());
        let kept = |own: &str| match (before.contains('#'), own.contains('\n')) {
            (true, true) => format!("{}\n{}", before.trim_end(), own.trim_start_matches([' ', '\n'])),
            (_, true) => own.to_owned(),
            _ if position == 0 || before.contains('\n') => before.to_owned(),
            _ => own.to_owned(),
        };
        match list.get_mut(position) {
            Some(next) => {
                let prefix = kept(text(next.decor().prefix()));
                next.decor_mut().set_prefix(prefix);
            }
            None => list.set_trailing(kept(text(Some(list.trailing())))),
        }
    }
}

/// Returns the comments that stood above the key.
fn remove_key(table: &mut dyn TableLike, key: &str) -> Option<String> {
    let comments = with_comments(table.key(key)?.leaf_decor().prefix()).map(Into::into);
    table.remove(key);
    comments
}

fn with_comments(raw: Option<&RawString>) -> Option<&str> {
    Some(text(raw)).filter(|text| text.contains('#'))
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}
