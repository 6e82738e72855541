//! Text on its way into a URL, a status or a message.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `text` as one segment of a URL's path.
pub(crate) fn segment(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// `path` as part of a URL's path, with its slashes kept.
pub(crate) fn segments(path: &str) -> String {
    path.split('/').map(segment).collect::<Vec<_>>().join("/")
}

/// `value` as JSON in ASCII. Gitea garbles a character whose bytes come in two of its reads.
pub(crate) fn ascii_json(value: &serde_json::Value) -> String {
    let mut ascii = String::new();
    for unit in value.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}

/// `text` without the byte order mark and white space that files and terminals add.
pub(crate) fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

/// `text` on one line of at most `limit` characters.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.chars().count() <= limit {
        return line;
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_inside_their_segment() {
        assert_eq!(segment("a/b c#?%é+"), "a%2Fb%20c%23%3F%25%C3%A9%2B");
        assert_eq!(segments("a/b c"), "a/b%20c");
    }

    #[test]
    fn lines_are_cut_by_characters() {
        assert_eq!(one_line(" a\r\n\tb\u{1b}c ", 5), "a b c");
        assert_eq!(one_line("ééééé", 4), "ééé…");
    }
}
