//! Which repositories an installation serves.

use crate::ids::Repo;

/// The operator's patterns for repository paths.
///
/// `*` stands for any part of one name, `?` for one character, and `**` for any number of nested
/// groups. A pattern that is just `*` serves everything. Letter case does not matter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Served {
    patterns: Vec<String>,
}

impl Served {
    /// Reads patterns with commas between them. With none, nothing is served.
    pub fn parse(list: &str) -> Self {
        let patterns = list.split(',').map(|pattern| pattern.trim().trim_matches('/'));
        let patterns = patterns
            .filter(|pattern| !pattern.is_empty())
            .map(|pattern| if pattern == "*" { "**".to_owned() } else { pattern.to_lowercase() });
        Self { patterns: patterns.collect() }
    }

    /// Whether any pattern matches `repo`.
    pub fn includes(&self, repo: &Repo) -> bool {
        let path = repo.as_str().to_lowercase();
        let names: Vec<&str> = path.split('/').collect();
        self.patterns.iter().any(|pattern| {
            let parts: Vec<&str> = pattern.split('/').collect();
            matches(&parts, &names, "**", name_matches)
        })
    }
}

fn name_matches(pattern: &str, name: &str) -> bool {
    let (pattern, name): (Vec<char>, Vec<char>) =
        (pattern.chars().collect(), name.chars().collect());
    matches(&pattern, &name, '*', |wanted, found| wanted == '?' || wanted == found)
}

/// Matches a sequence in which `star` stands for any run of elements.
///
/// Only the last star is ever widened, so no pattern takes more than quadratic time.
fn matches<T: Copy + PartialEq>(pattern: &[T], text: &[T], star: T, fit: fn(T, T) -> bool) -> bool {
    let (mut wanted, mut found) = (0, 0);
    let mut last_star = None;
    while let Some(&element) = text.get(found) {
        match (pattern.get(wanted), last_star) {
            (Some(&part), _) if part == star => {
                wanted += 1;
                last_star = Some((wanted, found));
            }
            (Some(&part), _) if fit(part, element) => (wanted, found) = (wanted + 1, found + 1),
            (_, Some((after, covered))) => {
                (wanted, found) = (after, covered + 1);
                last_star = Some((wanted, found));
            }
            (_, None) => return false,
        }
    }
    pattern.iter().skip(wanted).all(|&part| part == star)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_paths() {
        for (list, path, served) in [
            ("acme/infra", "Acme/Infra", true),
            ("acme/infra", "acme/infra-fork", false),
            ("acme/*", "acme/infra", true),
            ("acme/*", "acme-evil/infra", false),
            ("acme/*", "acme/team/infra", false),
            ("acme/**", "acme/team/infra", true),
            ("acme/**/infra", "acme/infra", true),
            ("acme/**/infra", "acme/infra/a/infra", true),
            ("acme/**/infra", "acme/infra/other", false),
            ("acme/*-infra-?", "acme/a-infra-b-infra-1", true),
            (" other/x , /ACME/é*/ ,", "acme/état", true),
            ("*", "any/thing/at-all", true),
            ("", "acme/infra", false),
            (",", "", false),
        ] {
            assert_eq!(Served::parse(list).includes(&Repo::at(path)), served, "{list} on {path}");
        }
    }
}
