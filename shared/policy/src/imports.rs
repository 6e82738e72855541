//! Writes out calls through an import, such as `lib.f(x)` after `import data.lib`.
//!
//! Shared libraries are called that way, and this version of regorus finds only `data.lib.f(x)`.

use std::collections::BTreeMap;

use regorus::Source;
use regorus::unstable::{Lexer, Token, TokenKind};

/// `text` with such calls written out, on the same lines. `None` if it is no Rego.
pub(crate) fn qualify_calls(text: &str) -> Option<String> {
    let tokens = tokens(text)?;
    let (mut imports, mut qualified, mut copied) = (BTreeMap::new(), String::new(), 0);
    let (mut rest, mut before) = (tokens.as_slice(), "");
    while let [(start, first), ..] = rest {
        let (path, after) = dotted(rest);
        match (before, after) {
            ("import", [(_, "as"), (_, alias), ..]) => _ = imports.insert(*alias, path.join(".")),
            ("import", _) => _ = imports.insert(*path.last()?, path.join(".")),
            (".", _) => {}
            (_, [(_, "("), ..]) => {
                if let Some(full) = imports.get(first).filter(|full| full.starts_with("data.")) {
                    qualified.extend([text.get(copied..*start)?, full]);
                    copied = start + first.len();
                }
            }
            _ => {}
        }
        (rest, before) = (after, first);
    }
    Some(qualified + text.get(copied..)?)
}

/// Each name in `text` that a parenthesis follows, in order.
pub(crate) fn calls(text: &str) -> Vec<String> {
    // The span of a rule that ends with a string lacks the closing quote.
    let closed = ["", "\"", "`"].map(|quote| format!("{text}{quote}"));
    let tokens = closed.iter().find_map(|text| tokens(text.as_str())).unwrap_or_default();
    let (mut calls, mut rest) = (Vec::new(), tokens.as_slice());
    while !rest.is_empty() {
        let (path, after) = dotted(rest);
        if let [(_, "("), ..] = after {
            calls.push(path.join("."));
        }
        rest = after;
    }
    calls
}

/// Each token, with where it starts.
fn tokens(text: &str) -> Option<Vec<(usize, &str)>> {
    let source = Source::from_contents(String::new(), text.to_owned()).ok()?;
    let (mut lexer, mut tokens) = (Lexer::new(&source), Vec::new());
    loop {
        match lexer.next_token().ok()? {
            Token(TokenKind::Eof, _) => break,
            // A string's text has no quotes, and must not read as a name or a symbol.
            Token(TokenKind::String | TokenKind::RawString, _) => tokens.push((0, "\"")),
            Token(_, span) => {
                let start = span.start as usize;
                tokens.push((start, text.get(start..span.end as usize)?));
            }
        }
    }
    Some(tokens)
}

/// The first token with any `.name` that follows it, and the tokens after that.
fn dotted<'t, 's>(tokens: &'t [(usize, &'s str)]) -> (Vec<&'s str>, &'t [(usize, &'s str)]) {
    let [(_, first), rest @ ..] = tokens else { return (Vec::new(), tokens) };
    let (mut path, mut rest) = (vec![*first], rest);
    while let [(_, "."), (_, name), more @ ..] = rest {
        path.push(name);
        rest = more;
    }
    (path, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_through_an_import_are_written_out() {
        let imports = "package main\nimport data.lib.k8s\nimport data.lib.big as large\n";
        let rule = |a: &str, b: &str| {
            format!(
                "{imports}deny if {{ {a}.is(\"é k8s.is(\"); {b}(k8s.size); x.k8s.is(1) }} # large(1)"
            )
        };
        assert_eq!(
            qualify_calls(&rule("k8s", "large")),
            Some(rule("data.lib.k8s", "data.lib.big"))
        );
    }
}
