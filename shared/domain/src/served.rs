//! Which repositories an installation serves, and which accounts each may reach.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::ids::Repo;

/// The operator's patterns for repository paths.
///
/// `*` stands for any part of one name, `?` for one character, and `**` for any number of nested
/// groups. A pattern that is just `*` serves everything. Letter case does not matter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Served {
    patterns: Vec<String>,
    grants: Grants,
}

impl Served {
    /// Reads patterns with commas between them. With none, nothing is served.
    pub fn parse(list: &str) -> Self {
        let patterns = list.split(',').map(|pattern| pattern.trim().trim_matches('/'));
        let patterns = patterns
            .filter(|pattern| !pattern.is_empty())
            .map(|pattern| if pattern == "*" { "**".to_owned() } else { pattern.to_lowercase() });
        Self { patterns: patterns.collect(), grants: Grants::default() }
    }

    /// The same repositories, with the accounts that they may reach.
    #[must_use]
    pub fn granting(self, grants: Grants) -> Self {
        Self { grants, ..self }
    }

    /// The accounts that they may reach.
    pub fn grants(&self) -> &Grants {
        &self.grants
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

/// The operator's `ACCOUNT=PATTERN` pairs, with commas between them.
///
/// An account that is named is open to its own patterns only. Otherwise the installation's own
/// account is open to every repository, and any other to the patterns of the account `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants(BTreeMap<String, Served>);

impl Grants {
    const ANY_ACCOUNT: &str = "*";

    /// Why `repo` may not reach `account`, if it may not. `home` is the installation's account.
    pub fn refusal(&self, repo: &Repo, account: &str, home: &str) -> Option<String> {
        let is_granted = match self.0.get(account) {
            Some(named) => named.includes(repo),
            None if account == home => true,
            None => self.0.get(Self::ANY_ACCOUNT).is_some_and(|any| any.includes(repo)),
        };
        (!is_granted).then(|| {
            format!(
                "This repository may not reach account {account}. Change the target's `account`, \
                 or ask stackhook's operator to add `{account}={repo}` to the installation's \
                 `TargetAccounts`."
            )
        })
    }
}

impl FromStr for Grants {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let is_account = |text: &str| {
            text == Self::ANY_ACCOUNT
                || text.len() == 12 && text.bytes().all(|b| b.is_ascii_digit())
        };
        let mut grants = BTreeMap::<String, Served>::new();
        for pair in list.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (account, pattern) = (pair.split_once('='))
                .filter(|(account, pattern)| is_account(account) && !pattern.is_empty())
                .ok_or_else(|| format!("`{pair}` is not like 111111111111=acme/infra"))?;
            let served = grants.entry(account.to_owned()).or_default();
            served.patterns.extend(Served::parse(pattern).patterns);
        }
        Ok(Self(grants))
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
    fn a_named_account_is_open_only_to_its_own_patterns() {
        let [home, prod, other] = ["1", "2", "3"].map(|digit| digit.repeat(12));
        for (list, account, granted) in [
            (String::new(), &home, true),
            (String::new(), &other, false),
            (format!("{prod}=acme/x, {prod}=Acme/App"), &prod, true),
            (format!("{prod}=acme/*"), &other, false),
            (format!("*=acme/*,{prod}=acme/infra"), &other, true),
            (format!("*=acme/*,{prod}=acme/infra"), &prod, false),
            ("*=acme/infra".to_owned(), &home, true),
            (format!("{home}=acme/infra"), &home, false),
        ] {
            let refusal =
                list.parse::<Grants>().unwrap().refusal(&Repo::at("acme/app"), account, &home);
            assert_eq!(refusal.is_none(), granted, "{list} on {account}");
        }
        for wrong in ["111111111111", "1111=acme/app", "*=", "acme/app=111111111111"] {
            assert!(wrong.parse::<Grants>().unwrap_err().contains(wrong));
        }
    }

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
