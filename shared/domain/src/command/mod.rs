//! The commands that people give in comments.

pub mod atlantis;
mod selection;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization as _;

pub use self::selection::{NoSuchStack, Selection};
use crate::ids::InstanceId;
use crate::name::Name;
use crate::problem::nearest;
use crate::report::text::cut;

/// More than anyone types; it keeps a hostile comment cheap.
const MAX_PATTERNS: usize = 100;
const MAX_WORD: usize = 300;
const EMERGENCY: &str = "--emergency";

/// What a comment asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// What to do.
    pub verb: Verb,
    /// To which instances.
    pub stacks: Selection,
    /// Whether `stacks` has whole names of stacks or instances, and no patterns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// For `apply`: the reason why it passes a freeze, a window or a hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emergency: Option<String>,
    /// For `waive`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<Waiver>,
}

/// What `stackhook waive` lets pass, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiver {
    /// The policy's name.
    pub policy: String,
    /// The rest of the line.
    pub reason: String,
}

impl Command {
    /// The verb alone, which is about every stack.
    pub fn bare(verb: Verb) -> Self {
        Self { verb, stacks: Selection::default(), exact: false, emergency: None, waiver: None }
    }

    /// Those of `candidates` that it is for, in their order.
    pub fn pick<'a, T>(
        &self,
        candidates: impl IntoIterator<Item = (&'a InstanceId, T)>,
    ) -> Result<Vec<T>, NoSuchStack> {
        let Some(first) = self.stacks.0.first().filter(|_| self.exact) else {
            return self.stacks.pick(candidates);
        };
        let is_named = |text: &str| self.stacks.0.iter().any(|name| name.nfc().eq(text.nfc()));
        let (named, others): (Vec<_>, Vec<_>) = candidates
            .into_iter()
            .partition(|(id, _)| is_named(id.stack()) || is_named(id.as_str()));
        if named.is_empty() {
            let pattern = InstanceId::new(first.as_str()).label().to_owned();
            let nearest = nearest(&pattern, others.iter().map(|(id, _)| id.stack()));
            return Err(NoSuchStack { nearest: nearest.map(str::to_owned), pattern });
        }
        Ok(named.into_iter().map(|(_, item)| item).collect())
    }
}

/// The things that a command can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    /// Plan again.
    Plan,
    /// Apply before the merge; after it, confirm or retry.
    Apply,
    /// Stop a run.
    Cancel,
    /// Give up holds.
    Unlock,
    /// Apply what was there before a merged request, and pin it.
    Rollback,
    /// Deploy again although nothing in Git changed.
    Redeploy,
    /// Let what a policy denies pass.
    Waive,
    /// List the commands.
    Help,
}

impl Verb {
    /// Every verb, in the order of the help.
    pub const ALL: [Self; 8] = [
        Self::Plan,
        Self::Apply,
        Self::Cancel,
        Self::Unlock,
        Self::Rollback,
        Self::Redeploy,
        Self::Waive,
        Self::Help,
    ];

    /// The word that people type.
    pub fn word(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Cancel => "cancel",
            Self::Unlock => "unlock",
            Self::Rollback => "rollback",
            Self::Redeploy => "redeploy",
            Self::Waive => "waive",
            Self::Help => "help",
        }
    }
}

/// Why a comment that is meant for stackhook is no command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mistake {
    /// The word after `stackhook` is no verb.
    UnknownVerb {
        /// What was typed.
        word: String,
        /// The verb that it resembles.
        nearest: Option<String>,
    },
    /// A word starts with `-`. Ignoring it could widen the command to every stack.
    UnknownOption(String),
    /// It has too many words, or one that is too long.
    TooLong,
    /// `--emergency` has no reason after it.
    NoReason,
    /// `redeploy` names no stack.
    NoStack,
    /// `waive` lacks its policy or its reason.
    NoWaiver,
    /// It is in Atlantis's words, and cannot be honoured.
    Atlantis(atlantis::Fault),
}

/// What a comment that is meant for an installation says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Said {
    /// It starts with the installation's name.
    Own(Result<Command, Mistake>),
    /// It starts with `atlantis`, and counts only if the config has `atlantis_comments`.
    Atlantis(Result<atlantis::Order, Mistake>),
}

/// Whether a comment may be meant for the installation `name`.
pub fn addressed(comment: &str, name: &Name) -> bool {
    opens_with(comment, name.as_str()) || opens_with(comment, atlantis::NAME)
}

/// Whether its first word is `name`, `/name` or `@name`, in any letter case.
fn opens_with(comment: &str, name: &str) -> bool {
    let first = words(comment).next();
    first.is_some_and(|word| {
        word.strip_prefix(['/', '@']).unwrap_or(word).eq_ignore_ascii_case(name)
    })
}

/// Reads a comment's first line. `None` unless it is [`addressed`] to `name`.
pub fn read(comment: &str, name: &Name) -> Option<Said> {
    let own = parse(comment, name);
    // An installation may itself be named `atlantis`. Then the flags tell the two kinds apart.
    let is_foreign = matches!(own, None | Some(Err(Mistake::UnknownOption(_))));
    if is_foreign && opens_with(comment, atlantis::NAME) {
        return Some(Said::Atlantis(atlantis::parse(comment)));
    }
    own.map(Said::Own)
}

/// Reads the command on a comment's first line. `None` if that does not start with `name`.
pub fn parse(comment: &str, name: &Name) -> Option<Result<Command, Mistake>> {
    opens_with(comment, name.as_str()).then(|| {
        let words: Vec<_> = words(comment).skip(1).take(MAX_PATTERNS + 2).collect();
        let Some((verb, patterns)) = words.split_first() else {
            return Ok(Command::bare(Verb::Help));
        };
        if patterns.len() > MAX_PATTERNS || words.iter().any(|word| word.len() > MAX_WORD) {
            return Err(Mistake::TooLong);
        }
        let verb = parse_verb(verb)?;
        if verb == Verb::Waive {
            let [policy, reason @ ..] = patterns else { return Err(Mistake::NoWaiver) };
            let reason = cut(&reason.join(" "), MAX_WORD);
            let waiver = Waiver { policy: policy.trim_matches(is_quote).to_owned(), reason };
            let waiver =
                Some(waiver).filter(|it| !it.reason.is_empty()).ok_or(Mistake::NoWaiver)?;
            return Ok(Command { waiver: Some(waiver), ..Command::bare(verb) });
        }
        let is_flag = |word: &&str| verb == Verb::Apply && word.eq_ignore_ascii_case(EMERGENCY);
        let mut parts = patterns.splitn(2, is_flag).map(|words| words.join(" "));
        let mut names = parts.next().unwrap_or_default();
        let emergency = parts.next().map(|rest| take_reason(&rest, &mut names)).transpose()?;
        if let Some(option) = names.split(' ').find(|word| word.starts_with('-')) {
            return Err(Mistake::UnknownOption(option.to_owned()));
        }
        let stacks = Selection(split_patterns(&names));
        if verb == Verb::Redeploy && stacks.is_everything() {
            return Err(Mistake::NoStack);
        }
        Ok(Command { stacks, emergency, ..Command::bare(verb) })
    })
}

/// The reason is the rest of the line. If it is in quotes, what follows is added to `names`.
fn take_reason(rest: &str, names: &mut String) -> Result<String, Mistake> {
    let quoted = rest.strip_prefix(is_quote).and_then(|rest| rest.split_once(is_quote));
    let (reason, more) = quoted.unwrap_or((rest, ""));
    names.extend([" ", more]);
    match reason.trim() {
        "" => Err(Mistake::NoReason),
        reason => Ok(cut(reason, MAX_WORD)),
    }
}

fn is_quote(c: char) -> bool {
    matches!(c, '"' | '`' | '“' | '”')
}

fn parse_verb(word: &str) -> Result<Verb, Mistake> {
    let lower = word.to_lowercase();
    Verb::ALL.into_iter().find(|verb| verb.word() == lower).ok_or_else(|| Mistake::UnknownVerb {
        word: word.to_owned(),
        nearest: nearest(&lower, Verb::ALL.map(Verb::word)).map(str::to_owned),
    })
}

/// The words of the first line that has any. People often paste a command with its backticks.
fn words(comment: &str) -> impl Iterator<Item = &str> {
    let line = comment.trim_start_matches('\u{feff}').trim_start().lines().next();
    let line = line.unwrap_or_default().trim();
    let unquoted = if line.starts_with('`') { line.trim_matches('`') } else { line };
    unquoted.split_whitespace()
}

/// Splits at spaces, except inside quotes: a stack made from a folder may have one in its name.
fn split_patterns(text: &str) -> Vec<String> {
    let mut patterns = Vec::new();
    for (index, piece) in text.split(is_quote).enumerate() {
        if index % 2 == 1 {
            patterns.push(piece.to_owned());
        } else {
            patterns.extend(piece.split_whitespace().map(str::to_owned));
        }
    }
    patterns
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(comment: &str) -> Option<Result<Command, Mistake>> {
        super::parse(comment, &Name::default())
    }

    fn command(verb: Verb, stacks: &[&str]) -> Option<Result<Command, Mistake>> {
        let stacks = Selection(stacks.iter().map(|&s| s.into()).collect());
        Some(Ok(Command { stacks, ..Command::bare(verb) }))
    }

    fn pick(patterns: &[&str]) -> Result<Vec<String>, NoSuchStack> {
        let ids = ["network@prod", "network@staging", "tenant/acme@prod", "tenant/é b@prod"];
        let ids = ids.map(InstanceId::new);
        let selection = Selection(patterns.iter().map(|&p| p.into()).collect());
        selection.pick(ids.iter().map(|id| (id, id.to_string())))
    }

    #[test]
    fn only_the_first_line_gives_a_command() {
        assert_eq!(parse("\r\n stackhook apply a\r\nb"), command(Verb::Apply, &["a"]));
        assert_eq!(parse("`stackhook plan`"), command(Verb::Plan, &[]));
        assert_eq!(parse("stackhook"), command(Verb::Help, &[]));
        for chatter in ["> stackhook apply", "do stackhook apply", "ok\nstackhook apply", ""] {
            assert_eq!(parse(chatter), None, "{chatter}");
        }
    }

    #[test]
    fn an_installation_hears_only_its_own_name() {
        let name = "stackhook-eu".parse().unwrap();
        assert_eq!(read("@Stackhook-EU plan", &name), command(Verb::Plan, &[]).map(Said::Own));
        assert_eq!(read("stackhook plan", &name), None);
        assert_eq!(read("stackhook-eu plan", &Name::default()), None);
    }

    #[test]
    fn one_that_is_named_atlantis_takes_both_kinds_of_command() {
        let name = "atlantis".parse().unwrap();
        assert_eq!(read("atlantis plan a", &name), command(Verb::Plan, &["a"]).map(Said::Own));
        assert!(matches!(read("atlantis plan -p a", &name), Some(Said::Atlantis(Ok(_)))));
    }

    #[test]
    fn quotes_keep_a_name_whole() {
        let parsed = parse("stackhook apply \"tenant/é b\" `network`");
        assert_eq!(parsed, command(Verb::Apply, &["tenant/é b", "network"]));
    }

    #[test]
    fn a_mistake_never_widens_a_command() {
        let typo = Mistake::UnknownVerb { word: "aply".into(), nearest: Some("apply".into()) };
        assert_eq!(parse("stackhook aply"), Some(Err(typo)));
        assert_eq!(parse("stackhook apply -p a"), Some(Err(Mistake::UnknownOption("-p".into()))));
        assert_eq!(parse("stackhook apply \"\""), command(Verb::Apply, &[""]));
        let long = format!("stackhook apply {}", "a ".repeat(5000));
        assert_eq!(parse(&long), Some(Err(Mistake::TooLong)));
    }

    #[test]
    fn an_emergency_needs_a_reason_and_keeps_its_stacks() {
        for text in ["apply api --emergency db is down", "apply --Emergency “db is down” api"] {
            let command = parse(&format!("stackhook {text}")).unwrap().unwrap();
            assert_eq!(command.stacks.0, ["api"]);
            assert_eq!(command.emergency.as_deref(), Some("db is down"));
        }
        assert_eq!(parse("stackhook apply --emergency"), Some(Err(Mistake::NoReason)));
        assert_eq!(parse("stackhook apply --emergency \"\" a"), Some(Err(Mistake::NoReason)));
        let misplaced = Mistake::UnknownOption("--emergency".into());
        assert_eq!(parse("stackhook cancel --emergency x"), Some(Err(misplaced)));
        assert_eq!(parse("stackhook redeploy"), Some(Err(Mistake::NoStack)));
    }

    #[test]
    fn names_targets_and_globs_select() {
        assert_eq!(pick(&[]).unwrap().len(), 4);
        assert_eq!(pick(&["network"]).unwrap(), ["network@prod", "network@staging"]);
        assert_eq!(pick(&["*@staging"]).unwrap(), ["network@staging"]);
        for tenants in ["tenant", "tenant/*", "tenant@prod"] {
            assert_eq!(pick(&[tenants]).unwrap(), ["tenant/acme@prod", "tenant/é b@prod"]);
        }
        let unknown = NoSuchStack { pattern: "netwrk".into(), nearest: Some("network".into()) };
        assert_eq!(pick(&["tenant", "netwrk"]), Err(unknown));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_gives_the_same_command(
            name in "[/@]?(?i-u:stackhook)",
            gap in "[ \t\u{a0}]{1,3}",
            verb in proptest::sample::select(Vec::from_iter(Verb::ALL.into_iter().filter(|verb| *verb != Verb::Waive))),
            stacks in proptest::collection::vec("[a-zé][a-z/@*-]{0,8}", 1..4),
            rest in "(\r?\n.{0,20})?",
        ) {
            let verb_word = verb.word().to_uppercase();
            let text = format!("{name}{gap}{verb_word}{gap}{}{rest}", stacks.join(&gap));
            let command = Command { stacks: Selection(stacks), ..Command::bare(verb) };
            prop_assert_eq!(parse(&text), Some(Ok(command)));
        }

        #[test]
        fn only_no_words_select_everything(words in "[^\r\n]{0,30}") {
            if let Some(Ok(command)) = parse(&format!("stackhook apply {words}")) {
                prop_assert_eq!(command.stacks.is_everything(), words.trim().is_empty());
            }
        }
    }
}
