//! The value of `--reason`, which goes on record.

const LONGEST: usize = 500;

pub(crate) fn parse(text: &str) -> Result<String, String> {
    match text.trim().chars().count() {
        1..=LONGEST => Ok(text.trim().to_owned()),
        _ => Err(format!("expected 1 to {LONGEST} characters")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_refuses_a_reason_that_is_empty_or_too_long() {
        let (longest, too_long) = ("é".repeat(LONGEST), "x".repeat(LONGEST + 1));
        for verb in ["apply", "unlock", "freeze", "rollback", "redeploy"] {
            let refusal = |reason: &str| {
                let words = ["stackhook", verb, "queue", "--reason", reason];
                crate::command().try_get_matches_from(words).err().map(|error| error.to_string())
            };
            assert_eq!(refusal(&longest), None, "{verb}");
            for reason in ["", "  ", too_long.as_str()] {
                let said = refusal(reason).unwrap_or_default();
                assert!(said.contains("expected 1 to 500 characters"), "{verb}: {said}");
            }
        }
    }
}
