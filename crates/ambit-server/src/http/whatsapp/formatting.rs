//! A model's Markdown, in WhatsApp's own formatting. Only the marks are replaced, and all other text stays as it is.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag};

const FENCE: &str = "```";

pub(super) fn from_markdown(markdown: &str) -> String {
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let (mut edits, mut bold_until) = (Vec::<(Range<usize>, String)>::new(), 0);
    for (event, range) in events.into_offset_iter() {
        let (Event::Start(tag), source) = (event, &markdown[range.clone()]) else { continue };
        let Range { start, end } = range;
        // Within a word, as in `2*3*4` or `a~b~c`, a mark is more likely meant as itself.
        let stands_alone = !markdown[..start].ends_with(char::is_alphanumeric)
            && !markdown[end..].starts_with(char::is_alphanumeric);
        let mut enclose = |opening: usize, closing: usize, [before, after]: [&str; 2]| {
            edits.extend([(start..start + opening, before.into()), (end - closing..end, after.into())]);
        };
        match tag {
            Tag::Strong if source.starts_with('*') && stands_alone => {
                enclose(2, 2, if start < bold_until { [""; 2] } else { ["*"; 2] })
            }
            // In a script without spaces, WhatsApp would show its own marks too.
            Tag::Strong if source.starts_with('*') && !source.is_ascii() => enclose(2, 2, [""; 2]),
            Tag::Emphasis if stands_alone => enclose(1, 1, ["_"; 2]),
            Tag::Strikethrough if source.starts_with("~~") => enclose(2, 2, ["~"; 2]),
            Tag::Heading { .. } if source.starts_with('#') && source.contains(char::is_alphanumeric) => {
                let title = source.trim_start_matches(['#', ' ']);
                let line_end = &source[source.trim_end().len()..];
                enclose(source.len() - title.len(), line_end.len(), ["*", &format!("*{line_end}")]);
                bold_until = end;
            }
            // A link cannot hide where it leads.
            Tag::Link { link_type: LinkType::Inline, dest_url, .. }
            | Tag::Image { link_type: LinkType::Inline, dest_url, .. } => {
                let opening = if source.starts_with('!') { 2 } else { 1 };
                let label_end = source.rfind("](").unwrap_or(opening);
                let is_bare = source[opening..label_end].is_empty();
                let target = if is_bare { dest_url.to_string() } else { format!(" ({dest_url})") };
                enclose(
                    opening,
                    source.len() - label_end,
                    ["", if source[opening..label_end] == *dest_url { "" } else { &target }],
                );
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(_)) if source.starts_with(FENCE) => {
                edits.push((start..start + source.lines().next().map_or(0, str::len), FENCE.into()));
            }
            // Its rule is dropped, and each row is a line.
            Tag::Table(_) => edits.push((range, table(source))),
            _ => {}
        }
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut text, mut copied) = (String::new(), 0);
    for (range, replacement) in edits {
        // What lies within a replaced range is gone with it.
        if let Some(unchanged) = markdown.get(copied..range.start) {
            text.extend([unchanged, &replacement]);
            copied = range.end;
        }
    }
    text + &markdown[copied..]
}

fn table(source: &str) -> String {
    let row = |(_, line): (usize, &str)| {
        let cells = line.trim().trim_matches('|').split('|').map(|cell| from_markdown(cell.trim()));
        Vec::from_iter(cells).join(" | ") + if line.ends_with('\n') { "\n" } else { "" }
    };
    source.split_inclusive('\n').enumerate().filter(|(number, _)| *number != 1).map(row).collect()
}
