//! A `sprintf` that, like OPA's, gives a text for any format.
//!
//! That of regorus is undefined for `%q` or a wrong number of values, and a denial whose message is
//! undefined is none.

use regorus::Value;

/// Of a width or a precision.
const MOST_DIGITS: usize = 1000;

pub(crate) fn sprintf(arguments: &[Value]) -> Value {
    let [Value::String(format), Value::Array(values)] = arguments else { return Value::Undefined };
    let (mut text, mut values, mut chars) =
        (String::new(), values.iter(), format.chars().peekable());
    while let Some(next) = chars.next() {
        if next != '%' || chars.next_if_eq(&'%').is_some() {
            text.push(next);
            continue;
        }
        let mut flags = String::new();
        while let Some(flag) = chars.next_if(|c| c.is_ascii_digit() || "+-# .".contains(*c)) {
            flags.push(flag);
        }
        text.push_str(&match (chars.next(), values.next()) {
            (Some(verb), Some(value)) => formatted(&flags, verb, value),
            (Some(verb), None) => format!("%!{verb}(MISSING)"),
            (None, _) => "%!(NOVERB)".to_owned(),
        });
    }
    if !values.as_slice().is_empty() {
        text.push_str(&format!("%!(EXTRA {})", listed(values)));
    }
    Value::from(text)
}

fn formatted(flags: &str, verb: char, value: &Value) -> String {
    let (width, precision) = flags.split_once('.').unwrap_or((flags, ""));
    let digits = |text: &str| text.parse::<usize>().ok().map(|it| it.min(MOST_DIGITS));
    let precision = digits(precision).unwrap_or(6);
    let text = match (verb, value, value.as_i64().ok(), value.as_f64().ok()) {
        ('q', ..) => shown(value),
        (_, Value::String(text), ..) => text.to_string(),
        ('b', _, Some(whole), _) => format!("{whole:b}"),
        ('o', _, Some(whole), _) => format!("{whole:o}"),
        ('x', _, Some(whole), _) => format!("{whole:x}"),
        ('X', _, Some(whole), _) => format!("{whole:X}"),
        ('f' | 'F', _, _, Some(real)) => format!("{real:.precision$}"),
        _ => shown(value),
    };
    let width = width.trim_start_matches(['+', '-', '#', ' ']);
    let (has_zeros, width) = (width.starts_with('0'), digits(width).unwrap_or_default());
    if flags.contains('-') {
        format!("{text:<width$}")
    } else if has_zeros {
        format!("{text:0>width$}")
    } else {
        format!("{text:>width$}")
    }
}

/// As Rego writes it.
fn shown(value: &Value) -> String {
    match value {
        Value::Number(number) => number.format_decimal(),
        Value::Array(items) => format!("[{}]", listed(items.iter())),
        Value::Set(items) => format!("{{{}}}", listed(items.iter())),
        Value::Object(members) => {
            let member =
                |(key, value): (&Value, &Value)| format!("{}: {}", shown(key), shown(value));
            let members: Vec<String> = members.iter_sorted().map(member).collect();
            format!("{{{}}}", members.join(", "))
        }
        other => other.to_string(),
    }
}

fn listed<'a>(values: impl Iterator<Item = &'a Value>) -> String {
    values.map(shown).collect::<Vec<_>>().join(", ")
}
