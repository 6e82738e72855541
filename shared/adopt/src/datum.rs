//! A value on its way into the config, and how it is written there.

use std::fmt::Write as _;

use stackhook_domain::problem::is_invisible;

/// The longest list or map that is written on one line.
const LONGEST_FLOW: usize = 70;

/// Words that some YAML reader takes for something other than text.
const TYPED_WORDS: [&str; 9] = ["false", "n", "no", "null", "off", "on", "true", "y", "yes"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Datum {
    Null,
    Bool(bool),
    /// As it prints.
    Number(String),
    /// Stands for itself, whatever it holds.
    Text(String),
    /// Text with references.
    Late(Vec<Piece>),
    List(Vec<Self>),
    Map(Members),
}

/// The members of a map, in the order written.
pub(crate) type Members = Vec<(String, Datum)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Text(String),
    /// What stands between `${{` and `}}`.
    Reference(String),
    /// An output of another stack, whose target is not named yet.
    Output {
        stack: String,
        key: String,
    },
}

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Datum {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl Datum {
    pub(crate) fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub(crate) fn map(
        members: impl IntoIterator<Item = (impl Into<String>, impl Into<Self>)>,
    ) -> Self {
        Self::Map(members.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    pub(crate) fn reference(inside: String) -> Self {
        Self::Late(vec![Piece::Reference(inside)])
    }

    /// `pieces` in a row. `None` if a `$` would come before a reference, and so escape it.
    pub(crate) fn joined(pieces: impl IntoIterator<Item = Piece>) -> Option<Self> {
        let mut row: Vec<Piece> = Vec::new();
        for piece in pieces {
            match (row.last_mut(), piece) {
                (Some(Piece::Text(last)), Piece::Text(text)) => last.push_str(&text),
                (Some(Piece::Text(last)), _) if last.ends_with('$') => return None,
                (_, piece) => row.push(piece),
            }
        }
        Some(match row.as_slice() {
            [] => "".into(),
            [Piece::Text(text)] => text.as_str().into(),
            _ => Self::Late(row),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::List(items) => items.is_empty(),
            Self::Map(members) => members.is_empty(),
            other => *other == Self::Null,
        }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) | Self::Number(text) = self { Some(text) } else { None }
    }

    /// The pieces of every text in it that has references.
    pub(crate) fn late_pieces(&self) -> Vec<&Piece> {
        match self {
            Self::Late(pieces) => pieces.iter().collect(),
            Self::List(items) => items.iter().flat_map(Self::late_pieces).collect(),
            Self::Map(members) => members.iter().flat_map(|(_, it)| it.late_pieces()).collect(),
            _ => Vec::new(),
        }
    }
}

/// Writes values as YAML.
pub(crate) struct Writer<'a> {
    /// How the stack that is being written refers to another.
    pub(crate) refer: &'a dyn Fn(&str) -> String,
}

impl Writer<'_> {
    /// The lines of one member of a map.
    pub(crate) fn member(&self, key: &str, value: &Datum) -> Vec<String> {
        let (key, flow) = (scalar(key), self.flow(value));
        let is_flat = |item: &Datum| !matches!(item, Datum::List(_) | Datum::Map(_));
        let lines: Vec<String> = match value {
            Datum::Map(members) if !members.is_empty() => {
                members.iter().flat_map(|(key, value)| self.member(key, value)).collect()
            }
            Datum::List(items) if flow.len() > LONGEST_FLOW || !items.iter().all(is_flat) => {
                items.iter().map(|item| format!("- {}", self.flow(item))).collect()
            }
            _ => return vec![format!("{key}: {flow}")],
        };
        std::iter::once(format!("{key}:")).chain(indented(lines)).collect()
    }

    /// `value` on one line.
    pub(crate) fn flow(&self, value: &Datum) -> String {
        match value {
            Datum::Null => "null".to_owned(),
            Datum::Bool(truth) => truth.to_string(),
            Datum::Number(text) => text.clone(),
            Datum::Text(text) => scalar(&escaped(text)),
            Datum::Late(pieces) => {
                scalar(&pieces.iter().map(|it| self.piece(it)).collect::<String>())
            }
            Datum::List(items) => {
                format!("[{}]", items.iter().map(|it| self.flow(it)).collect::<Vec<_>>().join(", "))
            }
            Datum::Map(members) if members.is_empty() => "{}".to_owned(),
            Datum::Map(members) => {
                let member = |(key, value): &(String, Datum)| {
                    format!("{}: {}", scalar(key), self.flow(value))
                };
                format!("{{ {} }}", members.iter().map(member).collect::<Vec<_>>().join(", "))
            }
        }
    }

    fn piece(&self, piece: &Piece) -> String {
        match piece {
            Piece::Text(text) => escaped(text),
            Piece::Reference(inside) => format!("${{{{ {inside} }}}}"),
            Piece::Output { stack, key } => {
                format!("${{{{ stacks.{}.outputs.{key} }}}}", (self.refer)(stack))
            }
        }
    }
}

pub(crate) fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| if line.is_empty() { line } else { format!("  {line}") })
}

fn escaped(text: &str) -> String {
    text.replace("${{", "$${{")
}

/// `text`, in quotes unless every YAML reader takes it as it is.
pub(crate) fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !TYPED_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_word { text.to_owned() } else { format!("\"{}\"", inside_quotes(text)) }
}

/// `text` as it stands between the double quotes of YAML or JSON.
pub(crate) fn inside_quotes(text: &str) -> String {
    let mut written = String::new();
    for c in text.chars() {
        match c {
            '"' | '\\' => written.extend(['\\', c]),
            '\n' => written.push_str("\\n"),
            _ if is_unprintable(c) => _ = write!(written, "\\u{:04x}", u32::from(c)),
            _ => written.push(c),
        }
    }
    written
}

/// Whether `c` would end a line, hide in it, or be refused by a YAML reader.
pub(crate) fn is_unprintable(c: char) -> bool {
    is_invisible(c) || matches!(c, '\u{fffe}' | '\u{ffff}')
}
