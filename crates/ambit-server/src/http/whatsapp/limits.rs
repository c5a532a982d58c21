//! The Cloud API's limits on the length of a message.

pub(super) const MAX_TEXT: usize = 4096;
/// For the text above a message's buttons.
pub(super) const MAX_BODY: usize = 1024;
pub(super) const MAX_BUTTON_TITLE: usize = 20;

/// Counts UTF-16 units, which is never less than any other way of counting characters.
pub(super) fn length(text: &str) -> usize {
    text.encode_utf16().count()
}
