//! The part of a request's comment that is about its review environment.

use std::fmt::Write as _;

use serde::{Deserialize, Serialize};

use super::Voice;
use super::row::{Stage, Wait};
use super::text::{cell, code, cut, minute, quoted};
use crate::ids::{InstanceId, Sha};
use crate::time::Timestamp;

const LINES: usize = 30;
const CAUSES: usize = 3;
const CAUSE_LENGTH: usize = 1500;

/// A request's review environment, as people are shown it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    /// The head that it follows.
    pub commit: Option<Sha>,
    /// Its copies, in apply order.
    pub copies: Vec<Replica>,
    /// When it is deleted, unless there is another push.
    pub expires: Option<Timestamp>,
    /// Whether its time has run out.
    pub expired: bool,
    /// Why it cannot follow this head.
    pub problem: Option<String>,
}

/// One stack's copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    /// Its name in the config.
    pub instance: InstanceId,
    /// Its physical name.
    pub name: String,
    /// Where its deployment stands, or its deletion if it is `leaving`.
    pub stage: Stage,
    /// Whether it is to be deleted.
    pub leaving: bool,
    /// Where people find it, once it is live.
    pub url: Option<String>,
}

impl Review {
    /// Whether there is nothing to say.
    pub fn is_empty(&self) -> bool {
        self.copies.is_empty() && !self.expired && self.problem.is_none()
    }

    /// Whether a copy is being deployed or deleted right now.
    pub fn is_moving(&self) -> bool {
        self.copies.iter().any(|copy| matches!(copy.stage, Stage::Applying(_)))
    }

    /// Whether a copy waits for the request to be approved.
    pub fn awaits_approval(&self) -> bool {
        self.copies.iter().any(|copy| matches!(copy.stage, Stage::Waiting(Wait::Approval(_))))
    }

    /// The section, whose length is bounded.
    pub(super) fn write(&self, text: &mut String, voice: &Voice) {
        if self.is_empty() {
            return;
        }
        let of = self.commit.as_ref().map(|commit| format!(" of {}", code(commit.short())));
        _ = writeln!(text, "**Review environment**{}\n", of.unwrap_or_default());
        if let Some(problem) = &self.problem {
            _ = writeln!(text, "It was not updated:\n\n{}", quoted(&cut(problem, CAUSE_LENGTH)));
        }
        if !self.copies.is_empty() {
            *text += "| Copy | Name | State |\n| --- | --- | --- |\n";
            for copy in self.copies.iter().take(LINES) {
                let [label, name] = [copy.instance.label(), &copy.name].map(code);
                let state = copy.describe(voice);
                _ = writeln!(text, "| {} | {} | {} |", cell(&label), cell(&name), cell(&state));
            }
            if let Some(rest @ 1..) = self.copies.len().checked_sub(LINES) {
                _ = writeln!(text, "| and {rest} more | | |");
            }
            text.push('\n');
        }
        let causes = self.copies.iter().filter_map(|copy| match &copy.stage {
            Stage::Failed(cause) => Some((code(&copy.name), quoted(&cut(cause, CAUSE_LENGTH)))),
            _ => None,
        });
        causes
            .take(CAUSES)
            .for_each(|(name, cause)| _ = writeln!(text, "{name} failed:\n\n{cause}"));
        if self.expired {
            *text += "Its time has run out, so it is deleted. A push brings it back.\n\n";
        } else if let Some(time) = self.expires.and_then(minute) {
            _ = writeln!(
                text,
                "It is deleted when this request ends, or at {time} if nothing is pushed.\n"
            );
        }
    }
}

impl Replica {
    fn describe(&self, voice: &Voice) -> String {
        match (&self.stage, &self.url) {
            (Stage::Failed(_), _) if self.leaving => {
                "**not deleted yet: it is tried again**".into()
            }
            _ if self.leaving => "being deleted".into(),
            (stage, Some(url)) if stage.is_good() => format!("live at {}", link(url)),
            (stage, None) if stage.is_good() => "live".into(),
            (stage, _) if stage.is_bad() => format!("**{}**", stage.describe(code, voice)),
            (stage, _) => stage.describe(code, voice),
        }
    }
}

/// A link that shows its own address. Anything but a plain web address stays text.
fn link(url: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-._~:/?#&=%+,".contains(c);
    let is_web = url.starts_with("https://") || url.starts_with("http://");
    if is_web && url.len() <= 200 && url.chars().all(plain) {
        format!("[{}]({url})", code(url))
    } else {
        code(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_web_address_becomes_a_link() {
        assert_eq!(
            link("https://r1.example.com/a"),
            "[`https://r1.example.com/a`](https://r1.example.com/a)"
        );
        for url in ["javascript:alert(1)", "https://a) @all (", "https://good.example@bad.example"]
        {
            assert_eq!(link(url), format!("`{url}`"));
        }
    }
}
