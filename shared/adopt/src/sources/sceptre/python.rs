//! Values as Sceptre has them: PyYAML types what has no quotes, and Python prints it again.

use stackhook_domain::yaml::{Node, Value};

use crate::datum::{Datum, Piece};

/// `node`, with its tags left out.
pub(super) fn datum(node: &Node) -> Datum {
    match &node.value {
        Value::Null => Datum::Null,
        Value::Scalar { text, plain: true } => typed(text),
        Value::Scalar { text, .. } => Datum::from(&**text),
        Value::List(items) => Datum::list(items.iter().map(datum)),
        Value::Map(pairs) => Datum::map(pairs.iter().map(|pair| (&*pair.key, datum(&pair.value)))),
    }
}

/// What YAML 1.1 makes of `text`: `no` is false, `010` is 8, `1.10` is 1.1 and `1:30` is 90.
fn typed(text: &str) -> Datum {
    match text {
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Datum::Bool(true),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Datum::Bool(false)
        }
        _ => integer(text).or_else(|| float(text)).map_or_else(|| text.into(), Datum::Number),
    }
}

fn is_digits(text: &str, radix: u32) -> bool {
    text.chars().all(|c| c.is_digit(radix) || c == '_')
}

fn integer(text: &str) -> Option<String> {
    let bare = text.strip_prefix(['-', '+']).unwrap_or(text);
    let parse = |digits: &str, radix: u32| {
        i128::from_str_radix(&digits.replace('_', ""), radix)
            .ok()
            .filter(|_| is_digits(digits, radix))
    };
    let number = if let Some(digits) = bare.strip_prefix("0x") {
        parse(digits, 16)?
    } else if let Some(digits) = bare.strip_prefix("0b") {
        parse(digits, 2)?
    } else if bare.starts_with('0') {
        parse(bare, 8)?
    } else {
        let mut parts = bare.split(':');
        let first = parse(parts.next().filter(|it| !it.starts_with('_'))?, 10)?;
        parts.try_fold(first, |sum, part| {
            let part =
                parse(part, 10).filter(|it| *it < 60 && part.len() < 3 && !part.contains('_'))?;
            sum.checked_mul(60)?.checked_add(part)
        })?
    };
    Some(if text.starts_with('-') { -number } else { number }.to_string())
}

fn float(text: &str) -> Option<String> {
    let bare = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (digits, exponent) = bare.split_once(['e', 'E']).unwrap_or((bare, "+0"));
    let (whole, fraction) = digits.split_once('.')?;
    let starts = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let is_float = (starts(whole) || (whole.is_empty() && bare == text && starts(fraction)))
        && is_digits(whole, 10)
        && is_digits(fraction, 10)
        && exponent.starts_with(['-', '+']);
    let number =
        text.replace('_', "").parse::<f64>().ok().filter(|it| is_float && it.is_finite())?;
    let printed = format!("{number:?}");
    // Python gives an exponent a sign and two digits.
    Some(match printed.split_once('e') {
        Some((digits, exponent)) => format!("{digits}e{:+03}", exponent.parse::<i32>().ok()?),
        None => printed,
    })
}

/// What `str` gives; `None` for a list or a map.
pub(super) fn printed(value: &Datum) -> Option<Vec<Piece>> {
    let text = match value {
        Datum::Null => "None",
        Datum::Bool(true) => "True",
        Datum::Bool(false) => "False",
        Datum::Number(text) | Datum::Text(text) => text,
        Datum::Late(pieces) => return Some(pieces.clone()),
        Datum::List(_) | Datum::Map(_) => return None,
    };
    Some(vec![Piece::Text(text.to_owned())])
}
