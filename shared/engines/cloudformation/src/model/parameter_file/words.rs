//! Parameters written as on a command line: `A=1 B="x y"`.

use std::collections::BTreeMap;

use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::yaml::{Node, Pair, Value};

/// The name and value of `Name=value` or `ParameterKey=Name,ParameterValue=value`.
pub(super) fn assignment(text: &str) -> Option<(&str, &str)> {
    let long = text.strip_prefix("ParameterKey=").and_then(|it| it.split_once(",ParameterValue="));
    let (name, value) = long.or_else(|| text.split_once('='))?;
    let name = name.trim();
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.'));
    is_name.then_some((name, value))
}

/// What is inside `text`, if it is all in one pair of quotes.
pub(super) fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| {
        text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote))
    })
}

pub(super) fn text_node(text: &str, at: &Location) -> Node {
    Node {
        location: at.clone(),
        tag: None,
        value: Value::Scalar { text: text.into(), plain: false },
    }
}

/// In a format where no tool says which of two values wins, neither does.
pub(super) fn refuse_repeats<'a>(pairs: impl IntoIterator<Item = &'a Pair>) -> Result<(), Problem> {
    let mut seen = BTreeMap::new();
    for pair in pairs {
        if let Some(line) = seen.insert(&pair.key, pair.location.line) {
            let problem = pair.location.error(format!("{} is given twice", quoted(&pair.key)));
            return Err(problem.with_help(format!("It is also on line {line}.")));
        }
    }
    Ok(())
}

/// Splits `text` at spaces, as SAM does.
///
/// Quotes around a name or a value are dropped, and a backslash escapes a space or a quote.
/// A `${{ … }}` reference is never split.
pub fn split(text: &str, at: &Location) -> Result<Vec<String>, Problem> {
    let mut words = Vec::new();
    let mut word = String::new();
    let (mut quote, mut in_reference) = (None, false);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let is_escaped = |next: &char| matches!(next, ' ' | '"' | '\'');
        let opens = word.is_empty() || (word.ends_with('=') && is_before_value(&word));
        match c {
            '\\' => word.push(chars.next_if(is_escaped).unwrap_or(c)),
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() && opens => quote = Some(c),
            '“' | '‘' | '„' if quote.is_none() && opens => {
                let problem = at.error(format!("a curly quote follows {}", quoted(&word)));
                return Err(problem.with_help("Type `\"` in its place, or put that around it."));
            }
            _ if c.is_whitespace() && quote.is_none() && !in_reference => {
                words.push(std::mem::take(&mut word));
            }
            _ => word.push(c),
        }
        in_reference = word.ends_with("${{") || (in_reference && !word.ends_with("}}"));
    }
    if let Some(quote) = quote {
        return Err(at.error(format!("a `{quote}` is opened and never closed")));
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    Ok(words)
}

/// Whether the `=` that `word` ends with is the one that a value follows.
fn is_before_value(word: &str) -> bool {
    word.ends_with(",ParameterValue=") || word.find('=') == Some(word.len() - 1)
}
