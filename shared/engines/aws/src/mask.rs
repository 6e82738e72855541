//! Keeps secret values out of text.

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A piece of a secret shorter than this, such as a line holding `}`, gives nothing away.
const SHORTEST_PIECE: usize = 8;
const URL_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Replaces the secrets that it was told of, also in the forms in which services quote them.
#[derive(Clone, Default)]
pub struct Masker {
    forms: BTreeSet<String>,
}

impl Masker {
    /// What stands in a secret's place. CloudFormation writes the same.
    pub const MASK: &str = "****";

    /// Masks `secret` from now on.
    pub fn add(&mut self, secret: &str) {
        let secret_text = secret.trim();
        if secret_text.is_empty() {
            return;
        }
        let quoted = serde_json::Value::from(secret_text).to_string();
        let escaped = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        self.forms.insert(secret_text.to_owned());
        self.forms.extend(escaped.map(str::to_owned));
        self.forms.insert(utf8_percent_encode(secret_text, URL_ESCAPED).to_string());

        let pieces = secret_text.split(['\n', ',']).map(|piece| piece.trim().to_owned());
        let derived = pieces.chain(base64_forms(secret.as_bytes()));
        self.forms.extend(derived.filter(|form| form.len() >= SHORTEST_PIECE));
    }

    /// Whether `text` holds a secret.
    pub fn finds(&self, text: &str) -> bool {
        self.forms.iter().any(|form| text.contains(form))
    }

    /// Whether `text` holds a secret that is too long to be there by chance.
    pub fn surely_finds(&self, text: &str) -> bool {
        self.forms.iter().any(|form| form.len() >= SHORTEST_PIECE && text.contains(form))
    }

    /// `text` without the secrets. Overlapping ones become one mask, so that no part is left.
    pub fn mask(&self, text: &str) -> String {
        let mut spans: Vec<_> = (self.forms.iter())
            .flat_map(|form| text.match_indices(form).map(|(at, found)| (at, at + found.len())))
            .collect();
        spans.sort_unstable();
        let mut masked = String::with_capacity(text.len());
        let mut done = 0;
        for (start, end) in spans {
            if start >= done {
                masked.push_str(text.get(done..start).unwrap_or_default());
                masked.push_str(Self::MASK);
            }
            done = done.max(end);
        }
        masked + text.get(done..).unwrap_or_default()
    }
}

/// What the secret looks like inside a longer Base64 text, for each offset that it can have there.
fn base64_forms(secret: &[u8]) -> impl Iterator<Item = String> {
    (0..3).filter_map(|skipped| {
        let rest = secret.get(skipped..)?;
        Some(STANDARD_NO_PAD.encode(rest.get(..rest.len() / 3 * 3)?))
    })
}

impl fmt::Debug for Masker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Masker").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn masker(secrets: &[&str]) -> Masker {
        let mut masker = Masker::default();
        secrets.iter().for_each(|secret| masker.add(secret));
        masker
    }

    #[test]
    fn quoted_forms_are_masked() {
        let masker = masker(&["p\"ä ss/word\n"]);
        assert_eq!(masker.mask("got p\"ä ss/word."), "got ****.");
        assert_eq!(masker.mask(r#"{"p":"p\"ä ss/word"}"#), r#"{"p":"****"}"#);
        assert_eq!(masker.mask("db://u:p%22%C3%A4%20ss%2Fword@host"), "db://u:****@host");
    }

    #[test]
    fn one_line_of_a_key_is_masked_but_not_its_punctuation() {
        let masker = masker(&["{\nMIIEvQIBADANBgkq\n}"]);
        assert_eq!(masker.mask("bad line MIIEvQIBADANBgkq in {x}"), "bad line **** in {x}");
    }

    #[test]
    fn overlapping_secrets_leave_no_part() {
        assert_eq!(masker(&["abcdef", "defghi"]).mask("<abcdefghi>"), "<****>");
    }

    #[test]
    fn an_empty_secret_masks_nothing() {
        assert_eq!(masker(&["", " "]).mask("a b"), "a b");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_secret_is_found_plain_and_in_base64(
            before in "\\PC{0,9}", secret in "[a-zé0-9\"/]{10,20}", after in "\\PC{0,9}",
        ) {
            let (masker, text) = (masker(&[&secret]), format!("{before}{secret}{after}"));
            prop_assert!(!masker.mask(&text).contains(&secret));
            prop_assert!(masker.finds(&STANDARD_NO_PAD.encode(&text)));
        }
    }
}
