//! Guesses at secrets by their looks, for text from programs whose secrets stackhook does not know.

use crate::Masker;

/// What the name of a variable or an option has if its value is likely a secret.
const SECRET_WORDS: [&str; 7] = ["auth", "credential", "key", "pass", "private", "secret", "token"];
/// In running text only a name's ending counts, so that `KeyError: 'PORT'` stays readable.
const SECRET_ENDINGS: [&str; 9] = [
    "auth",
    "authorization",
    "credentials",
    "key",
    "pass",
    "passwd",
    "password",
    "secret",
    "token",
];
const QUOTES: [char; 2] = ['"', '\''];
/// From this length on, mixed letters and digits are taken for a key.
const SHORTEST_KEY: usize = 20;

/// Whether the value of a variable or an option of this name is likely a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// `text` without the passwords in its URLs.
pub fn without_passwords(text: &str) -> String {
    let parts = text.split("://").enumerate().map(|(index, part)| {
        let authority = part.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or(part);
        match authority.rsplit_once('@').and_then(|(user, _)| user.split_once(':')) {
            Some((_, password)) if index > 0 => {
                part.replacen(&format!(":{password}@"), &format!(":{}@", Masker::MASK), 1)
            }
            _ => part.to_owned(),
        }
    });
    parts.collect::<Vec<_>>().join("://")
}

/// `text` without passwords in URLs, values that have a secret's name, and random-looking words.
pub fn without_likely_secrets(text: &str) -> String {
    let text = without_passwords(text);
    let lines = text.split('\n').map(|line| without_keys(&without_named_values(line)));
    lines.collect::<Vec<_>>().join("\n")
}

/// `text` cut at the first character that is not `wanted`.
fn run(text: &str, wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.find(|c| !wanted(c)).and_then(|end| text.split_at_checked(end)).unwrap_or((text, ""))
}

fn without_named_values(line: &str) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
    let (mut shown, mut rest) = (String::new(), line);
    while !rest.is_empty() {
        let (gap, from_name) = run(rest, |c| !is_in_name(c));
        let (name, after) = run(from_name, is_in_name);
        let (link, value) = run(after, |c| " \t=:>".contains(c) || QUOTES.contains(&c));
        shown.extend([gap, name]);
        rest = after;
        if introduces_secret(name, link) && !value.is_empty() {
            shown.extend([link, Masker::MASK]);
            rest = after_value(link, value);
        }
    }
    shown
}

/// Whether `name`, and the `link` of spaces, quotes and signs after it, are followed by a secret.
fn introduces_secret(name: &str, link: &str) -> bool {
    let name = name.to_lowercase();
    let is_secret = !name.contains('/') && SECRET_ENDINGS.iter().any(|end| name.ends_with(end));
    // A bare colon is part of an ARN or an address.
    let assigns = link.contains('=') || (link.contains(':') && link.chars().any(|c| c != ':'));
    let is_spaced = link.starts_with(' ');
    (is_secret && (assigns || (is_spaced && name.starts_with("--"))))
        || (is_spaced && name == "bearer")
}

/// What follows the value at the start of `text`.
fn after_value<'a>(link: &str, text: &'a str) -> &'a str {
    if let Some(quote) = link.chars().last().filter(|c| QUOTES.contains(c)) {
        return run(text, |c| c != quote).1;
    }
    let word = ["Bearer ", "Basic "].iter().find_map(|scheme| text.strip_prefix(scheme));
    run(word.unwrap_or(text), |c| !c.is_whitespace()).1
}

fn without_keys(line: &str) -> String {
    let is_in_key = |c: char| c.is_ascii_alphanumeric() || "+/_-".contains(c);
    let (mut shown, mut rest) = (String::new(), line);
    while !rest.is_empty() {
        let (gap, from_word) = run(rest, |c| !is_in_key(c));
        let (word, after) = run(from_word, is_in_key);
        let is_key = word.split(['/', '_', '-']).any(looks_random);
        shown.extend([gap, if is_key { Masker::MASK } else { word }]);
        rest = after;
    }
    shown
}

/// Digests and ids have letters of one case, and the names in code have at most one digit.
fn looks_random(word: &str) -> bool {
    word.len() >= SHORTEST_KEY
        && word.contains(char::is_uppercase)
        && word.contains(char::is_lowercase)
        && word.matches(char::is_numeric).count() > 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_looks_like_a_secret_is_masked() {
        for (text, shown) in [
            ("+ export DB_PASSWORD=hünter2 PORT=80", "+ export DB_PASSWORD=**** PORT=80"),
            ("API_KEY='a b' ok\r\nnext", "API_KEY='****' ok\r\nnext"),
            (r#"{"token":"a","user":"b"}"#, r#"{"token":"****","user":"b"}"#),
            ("password: a", "password: ****"),
            ("login --password a --user b", "login --password **** --user b"),
            ("Authorization: Basic YTpi sent", "Authorization: **** sent"),
            ("sent bearer abc", "sent bearer ****"),
            ("db://app:p4ss@db:5432/x", "db://app:****@db:5432/x"),
            ("got ab/Zx81Qw7Lk2Mn5Bv9Cx3Za6Sd.", "got ****."),
        ] {
            assert_eq!(without_likely_secrets(text), shown);
        }
    }

    #[test]
    fn what_explains_a_failure_stays() {
        for text in [
            "KeyError: 'PORT'",
            "cat: /etc/passwd: Permission denied",
            "may not secretsmanager:GetSecretValue on arn:aws:secretsmanager:r:1:secret:db",
            "password authentication failed for user \"app\"",
            "/opt/codedeploy-agent/deployment-root/0b8f6e1c/d-A1B2C3D4E/deployment-archive/run.sh",
            "S3BucketNotificationConfiguration at 9fceb02d0ae598e95dc970b74767f19372d61af8",
            "TOKEN=",
        ] {
            assert_eq!(without_likely_secrets(text), text);
        }
    }
}
