//! Converts a model's Markdown to WhatsApp's formatting. Only the marks are replaced, and all other text stays as it is.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag};

const FENCE: &str = "```";
/// Common names in code that Markdown would read as bold, such as `__init__`.
const DUNDER_NAMES: &str = "all call class dict doc enter eq exit file future getattr getitem hash init iter len main \
    mocks name new next proto pycache repr setattr setitem slots str tests version";
/// Thai starts here, and the other scripts that put no spaces between words follow it.
const FIRST_UNSPACED_SCRIPT: char = '\u{e00}';

pub(super) fn from_markdown(markdown: &str) -> String {
    let mut converter = Converter { markdown, ..Converter::default() };
    let parser = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    for (event, range) in parser.into_offset_iter() {
        match event {
            Event::Start(tag) => converter.element(tag, range),
            Event::Text(_) if range.start >= converter.code_end => converter.text(range),
            _ => {}
        }
    }
    converter.finish()
}

#[derive(Default)]
struct Converter<'a> {
    markdown: &'a str,
    edits: Vec<(Range<usize>, String)>,
    /// Where the latest heading, code block and run of text end.
    heading_end: usize,
    code_end: usize,
    text_end: usize,
    /// The position of the latest `**` or `__` that the parser took for plain text.
    unpaired_mark: Option<usize>,
}

impl Converter<'_> {
    /// Replaces so many bytes at the start and at the end of an element.
    fn replace_marks(
        &mut self,
        Range { start, end }: Range<usize>,
        lengths: [usize; 2],
        [before, after]: [&str; 2],
    ) {
        self.edits
            .extend([(start..start + lengths[0], before.into()), (end - lengths[1]..end, after.into())]);
    }

    fn element(&mut self, tag: Tag<'_>, range: Range<usize>) {
        let source = &self.markdown[range.clone()];
        // Within a word, as in `2*3*4` or `a~b~c`, a mark is more likely meant as itself.
        let stands_alone = !self.markdown[..range.start].ends_with(char::is_alphanumeric)
            && !self.markdown[range.end..].starts_with(char::is_alphanumeric);
        match tag {
            Tag::Strong => self.bold(range),
            Tag::Emphasis if stands_alone => self.replace_marks(range, [1, 1], ["_"; 2]),
            Tag::Strikethrough if source.starts_with("~~") => self.replace_marks(range, [2, 2], ["~"; 2]),
            Tag::Heading { .. } if source.starts_with('#') && source.contains(char::is_alphanumeric) => {
                let title = source.trim_start_matches(['#', ' ']);
                let line_end = &source[source.trim_end().len()..];
                self.heading_end = range.end;
                self.replace_marks(
                    range,
                    [source.len() - title.len(), line_end.len()],
                    ["*", &format!("*{line_end}")],
                );
            }
            // The URL is always shown, so that a link cannot hide where it leads.
            Tag::Link { link_type: LinkType::Inline, dest_url, .. }
            | Tag::Image { link_type: LinkType::Inline, dest_url, .. } => {
                let opening = if source.starts_with('!') { 2 } else { 1 };
                let label_end = source.rfind("](").unwrap_or(opening);
                let target = match &source[opening..label_end] {
                    "" => dest_url.to_string(),
                    label if label.replace('\\', "") == *dest_url => String::new(),
                    _ => format!(" ({dest_url})"),
                };
                self.replace_marks(range, [opening, source.len() - label_end], ["", &target]);
            }
            Tag::CodeBlock(kind) => {
                self.code_end = range.end;
                if matches!(kind, CodeBlockKind::Fenced(_)) && source.starts_with(FENCE) {
                    let first_line = source.lines().next().map_or(0, str::len);
                    self.edits.push((range.start..range.start + first_line, FENCE.into()));
                }
            }
            Tag::Table(_) => self.edits.push((range, table(source))),
            _ => {}
        }
    }

    /// `range` includes both marks. WhatsApp formats only whole words, and shows any other mark as it is.
    fn bold(&mut self, range: Range<usize>) {
        let before = &self.markdown[..range.start];
        let label = &self.markdown[range.start + 2..range.end - 2];
        let after = &self.markdown[range.end..];
        let is_unspaced = |letter: char| letter.is_alphanumeric() && letter >= FIRST_UNSPACED_SCRIPT;
        let starts_word = !before.ends_with(char::is_alphanumeric);
        let ends_word = !after.starts_with(char::is_alphanumeric);
        let marks = match () {
            () if self.markdown[range.start..].starts_with('_') && is_identifier(before, label, after) => {
                return;
            }
            () if starts_word && ends_word => ["*", "*"],
            // Powers, as in `x**2 + y**2`, whichever script is between them.
            () if !starts_word
                && before.ends_with(|letter: char| letter.is_ascii())
                && after.starts_with(char::is_numeric) =>
            {
                return;
            }
            () if before.ends_with(is_unspaced) || after.starts_with(is_unspaced) => ["", ""],
            () if starts_word && label.ends_with(':') => ["*", "* "],
            () if !label.is_ascii() || (starts_word && after.starts_with(char::is_alphabetic)) => ["", ""],
            // Probably data, as in `a**b**c`.
            () => return,
        };
        // A heading is bold already.
        let is_in_heading = range.start < self.heading_end;
        self.replace_marks(
            range,
            [2, 2],
            marks.map(|mark| if is_in_heading { mark.trim_matches('*') } else { mark }),
        );
    }

    fn text(&mut self, Range { start, end }: Range<usize>) {
        let markdown = self.markdown;
        // The parser leaves an escaping backslash out of the text, and starts a new run after it.
        let is_escaped = start > self.text_end && markdown[..start].ends_with('\\');
        if is_escaped && !has_literal_backslash(markdown, start) {
            self.edits.push((start - 1..start, String::new()));
        }
        // CommonMark does not close bold between punctuation and a letter, as in `**Note:**text`. Models write it anyway.
        // Each character of such a mark is a run of its own, so a mark is seen at its second character.
        let mark = markdown.get(start.saturating_sub(1)..end).filter(|mark| ["**", "__"].contains(mark));
        if let Some(mark) = mark.filter(|_| start == self.text_end && !markdown[..start - 1].ends_with('\\'))
        {
            let closes = |opening: &usize| {
                let label = markdown[*opening..start - 1].strip_prefix(mark).unwrap_or_default();
                label.contains(char::is_alphanumeric)
                    && label == label.trim()
                    && !label.contains('\n')
                    && !label.starts_with(['/', '.', ','])
                    && !label.ends_with('/')
            };
            match self.unpaired_mark.take().filter(closes) {
                Some(opening) => self.bold(opening..end),
                None => self.unpaired_mark = Some(start - 1),
            }
        }
        self.text_end = end;
    }

    fn finish(mut self) -> String {
        self.edits.sort_by_key(|(range, _)| range.start);
        let mut converted = String::new();
        let mut copied = 0;
        for (range, replacement) in self.edits {
            // An edit inside a range that was already replaced is skipped.
            if let Some(unchanged) = self.markdown.get(copied..range.start) {
                converted.extend([unchanged, &replacement]);
                copied = range.end;
            }
        }
        converted + &self.markdown[copied..]
    }
}

/// Whether `__name__` is part of a path or of code.
fn is_identifier(before: &str, name: &str, after: &str) -> bool {
    let has_extension = after.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    let is_in_code =
        before.ends_with(['.', '/', '\\']) || after.starts_with(['(', '[', '/', '\\']) || has_extension;
    name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        && (is_in_code || name.contains('_') || DUNDER_NAMES.split_whitespace().any(|known| known == name))
}

/// Whether the word at `position` has a backslash that escapes nothing. The word is then a Windows path or a regular
/// expression, and keeps all of its backslashes.
fn has_literal_backslash(markdown: &str, position: usize) -> bool {
    let start = markdown[..position].trim_end_matches(|letter: char| !letter.is_whitespace()).len();
    let word = markdown[start..].split_whitespace().next().unwrap_or_default();
    word.replace(r"\\", "").split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric))
}

/// Drops the delimiter row, and writes each other row as a line.
fn table(source: &str) -> String {
    let row = |(_, line): (usize, &str)| {
        let mut previous = ' ';
        let is_separator = |letter| std::mem::replace(&mut previous, letter) != '\\' && letter == '|';
        let cells = line.trim().trim_matches('|').split(is_separator).map(|cell| from_markdown(cell.trim()));
        Vec::from_iter(cells).join(" | ") + if line.ends_with('\n') { "\n" } else { "" }
    };
    source.split_inclusive('\n').enumerate().filter(|(number, _)| *number != 1).map(row).collect()
}
