//! Refuses Rego that regorus would not finish parsing.
//!
//! It reads the first item in each `[` and `{` twice, once as a comprehension. So its time doubles
//! with each level, and no time limit covers its parser.

use regorus::Source;
use regorus::unstable::{Lexer, Token, TokenKind};

/// How many tokens the parser may read for one file.
const MOST_READS: u64 = 2_000_000;

pub(crate) fn refuse_deep(path: &str, text: &str) -> Result<(), String> {
    // What is no Rego is left for the parser to explain.
    let Ok(source) = Source::from_contents(String::new(), text.to_owned()) else { return Ok(()) };
    let mut lexer = Lexer::new(&source);
    // For each open bracket, whether its first item is being read.
    let (mut open, mut doublings, mut reads) = (Vec::new(), 0, 0_u64);
    while let Ok(Token(kind, span)) = lexer.next_token() {
        let symbol = match kind {
            TokenKind::Eof => break,
            TokenKind::Symbol => span.text(),
            _ => "",
        };
        match symbol {
            "[" | "{" | "(" => {
                open.push(symbol != "(");
                doublings += u32::from(symbol != "(");
            }
            "]" | "}" | ")" => doublings -= u32::from(open.pop().unwrap_or_default()),
            "," => doublings -= u32::from(open.last_mut().is_some_and(std::mem::take)),
            _ => {}
        }
        reads = reads.saturating_add(2_u64.saturating_pow(doublings));
        if reads > MOST_READS {
            let advice = "Give the inner values names of their own";
            return Err(format!("{path}:{}: brackets nest too deeply. {advice}", span.line));
        }
    }
    Ok(())
}
