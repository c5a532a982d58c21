//! Compares text without regard to case, in any script.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// The common form of all texts that differ only in case, or in how an accent is encoded.
pub(crate) fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let folded: String = text.nfd().default_case_fold().collect();
    // The lower case of `I` and `İ` depends on the language, so all their forms become a plain `i`.
    folded.replace("i\u{307}", "i").replace('ı', "i").nfc().collect()
}
