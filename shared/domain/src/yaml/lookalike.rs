//! Characters that pass for punctuation or for nothing. Web pages, chats and word processors put
//! them in, and a reader of the file cannot see what is wrong.

use crate::problem::{Location, Problem, is_invisible};

/// How many lines with such characters are tried as the cause of a syntax error.
const SUSPECTS: usize = 6;

/// A character, and what it was probably meant to be.
struct Lookalike {
    found: char,
    name: &'static str,
    meant: &'static str,
}

impl Lookalike {
    fn of(found: char) -> Option<Self> {
        let (name, meant) = match found {
            _ if found.is_ascii() => return None,
            '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a no-break space", " "),
            '\u{85}' | '\u{2028}' | '\u{2029}' => ("a Unicode line break", " "),
            _ if found.is_whitespace() => ("a typographic space", " "),
            '\u{feff}' => ("a byte order mark", ""),
            _ if found == '\u{ad}' || is_invisible(found) => ("an invisible character", ""),
            '“' | '”' | '„' | '＂' => ("a curly quote", "\""),
            '‘' | '’' | '‚' => ("a curly quote", "'"),
            '\u{2010}'..='\u{2015}' | '−' | '•' | '－' => {
                ("a typographic dash or bullet", "-")
            }
            '：' => ("a full-width colon", ": "),
            '，' => ("a full-width comma", ", "),
            '＝' => ("a full-width equals sign", "="),
            '＃' => ("a full-width number sign", "#"),
            _ => return None,
        };
        Some(Self { found, name, meant })
    }

    fn is_blank(&self) -> bool {
        self.meant.trim().is_empty()
    }

    fn is_quote(&self) -> bool {
        matches!(self.meant, "\"" | "'")
    }

    fn described(&self) -> String {
        format!("{} (U+{:04X})", self.name, u32::from(self.found))
    }

    fn advice(&self) -> String {
        match self.meant {
            "" => "Delete it.".to_owned(),
            " " => "Type a plain space in its place.".to_owned(),
            meant => format!("Type `{meant}` in its place."),
        }
    }
}

/// The character that causes the syntax error on `line` of `text`, if one does.
///
/// A parser may trip several lines after it, and one in a comment or a value does no harm. So the
/// nearest ones are replaced until the error goes or moves on. `error_line` parses a text.
pub fn cause_of_error(
    text: &str,
    start: &Location,
    line: usize,
    error_line: impl Fn(&str) -> Option<usize>,
) -> Option<Problem> {
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    let has_one = |text: &str| text.chars().any(|c| Lookalike::of(c).is_some());
    let suspects = lines.iter().enumerate().take(line).rev().filter(|(_, text)| has_one(text));
    let suspects: Vec<usize> = suspects.map(|(index, _)| index).take(SUSPECTS).collect();
    suspects.into_iter().find_map(|index| {
        let suspect = lines.get_mut(index)?;
        let (column, first) =
            suspect.chars().zip(1..).find_map(|(c, column)| Some((column, Lookalike::of(c)?)))?;
        let plain = |c| Lookalike::of(c).map_or_else(|| c.to_string(), |it| it.meant.to_owned());
        *suspect = suspect.chars().map(plain).collect();
        error_line(&lines.concat()).is_none_or(|later| later > line).then(|| {
            let problem =
                start.at(index + 1, column).error(format!("this is {}", first.described()));
            problem.with_help(first.advice())
        })
    })
}

/// A warning if `text`, which has no quotes around it and starts `at` a place, is valid but
/// probably not what it looks like.
pub fn in_bare_text(text: &str, at: &Location) -> Option<Problem> {
    if text.is_ascii() {
        return None;
    }
    let (first, last) = (text.chars().next()?, text.chars().next_back()?);
    let [first, last] = [first, last].map(Lookalike::of);
    let (found, place) = match (first, last) {
        (Some(first), _) if first.is_blank() => (first, "starts with"),
        (_, Some(last)) if last.is_blank() => (last, "ends with"),
        (Some(first), Some(last)) if first.is_quote() && last.is_quote() => (first, "starts with"),
        (Some(first), _) if first.meant == "-" && starts_line(at) => (first, "starts with"),
        _ => (as_punctuation(text, at)?, "has"),
    };
    let problem = at.warning(format!("this text {place} {}", found.described()));
    Some(problem.with_help(format!("{} If it is meant, put the text in quotes.", found.advice())))
}

/// One that keeps a key, a list's item or a comment from being seen as such.
fn as_punctuation(text: &str, at: &Location) -> Option<Lookalike> {
    let first_word = text.bytes().take_while(u8::is_ascii_graphic).count();
    text.char_indices().find_map(|(offset, c)| {
        let found = Lookalike::of(c)?;
        let (before, after) = (text.get(..offset)?, text.get(offset + c.len_utf8()..)?);
        let ends_word = offset == first_word;
        let misleads = match found.meant {
            " " | "" => {
                before == "-"
                    || after.starts_with('#')
                    || ends_word && before.ends_with(':')
                    || ends_word && found.meant.is_empty() && after.is_ascii()
            }
            ": " => ends_word && starts_line(at),
            _ => false,
        };
        misleads.then_some(found)
    })
}

fn starts_line(at: &Location) -> bool {
    let before = (at.column as usize).saturating_sub(1);
    at.source_line().is_some_and(|line| line.chars().take(before).all(|c| c == ' '))
}
