//! `atlantis plan` and `atlantis apply`, for people who have those in their fingers.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization as _;

use super::{Command, MAX_PATTERNS, MAX_WORD, Mistake, Selection, Verb, split_patterns, words};
use crate::ids::InstanceId;
use crate::model::{RootModule, path};

/// The first word of such a comment.
pub(super) const NAME: &str = "atlantis";

/// Three flags and their values, with room for spaces in those.
const MAX_WORDS: usize = 30;

/// A command in Atlantis's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    verb: Verb,
    project: Option<String>,
    dir: Option<String>,
    workspace: Option<String>,
}

/// Why such a comment is not carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The verb is neither `plan` nor `apply`.
    Verb,
    /// This word is no flag that can be honoured.
    Unsupported(String),
    /// This flag has no value, or comes twice.
    NeedsOneValue(String),
    /// `-p` comes with `-d` or `-w`.
    Mixed,
    /// No stack has this `dir` and `workspace`.
    NoMatch(String),
    /// These flags fit these stacks, which are too many, or not one root module and workspace.
    Ambiguous(String, Vec<InstanceId>),
}

impl From<Fault> for Mistake {
    fn from(fault: Fault) -> Self {
        Self::Atlantis(fault)
    }
}

/// Reads a comment whose first word is [`NAME`].
pub(super) fn parse(comment: &str) -> Result<Order, Mistake> {
    let words: Vec<_> = words(comment).skip(1).take(MAX_WORDS + 1).collect();
    if words.len() > MAX_WORDS || words.iter().any(|word| word.len() > MAX_WORD) {
        return Err(Mistake::TooLong);
    }
    let (verb, rest) = words.split_first().ok_or(Fault::Verb)?;
    let is_typed = |known: &Verb| verb.eq_ignore_ascii_case(known.word());
    let verb = [Verb::Plan, Verb::Apply].into_iter().find(is_typed).ok_or(Fault::Verb)?;
    if let Some(flag) = flag_on_next_line(comment) {
        return Err(Fault::Unsupported(flag.to_owned()).into());
    }

    let mut order = Order { verb, project: None, dir: None, workspace: None };
    let mut words = split_patterns(&rest.join(" ").replace('\'', "\"")).into_iter();
    while let Some(word) = words.next() {
        let (flag, attached) = split_flag(&word);
        let slot = match flag {
            "-p" | "--project" => &mut order.project,
            "-d" | "--dir" => &mut order.dir,
            "-w" | "--workspace" => &mut order.workspace,
            _ => return Err(Fault::Unsupported(word.clone()).into()),
        };
        let value = if attached.is_empty() { words.next() } else { Some(attached.to_owned()) };
        match value.filter(|value| !value.is_empty() && !value.starts_with('-')) {
            Some(value) if slot.is_none() => *slot = Some(value.nfc().collect()),
            _ => return Err(Fault::NeedsOneValue(flag.to_owned()).into()),
        }
    }
    if order.project.is_some() && (order.dir.is_some() || order.workspace.is_some()) {
        return Err(Fault::Mixed.into());
    }
    Ok(order)
}

/// Leaving it unread would widen the command.
fn flag_on_next_line(comment: &str) -> Option<&str> {
    let mut lines = comment.trim_start_matches('\u{feff}').trim_start().lines().skip(1);
    let word = lines.find_map(|line| line.split_whitespace().next())?;
    (word.starts_with('-') && word.contains(char::is_alphabetic)).then_some(word)
}

/// The flag and the value in `--dir=db`, `-d=db` or `-ddb`.
fn split_flag(word: &str) -> (&str, &str) {
    if word.starts_with("--") {
        return word.split_once('=').unwrap_or((word, ""));
    }
    let (flag, rest) = word.split_at_checked(2).unwrap_or((word, ""));
    (flag, rest.strip_prefix('=').unwrap_or(rest))
}

impl Order {
    /// The command that it stands for, given the repository's root modules.
    ///
    /// As in Atlantis, the flag that is left out means the root folder or the default workspace.
    /// If no stack has that, the other flag must be enough to tell which one is meant.
    pub fn command(self, modules: &[(&InstanceId, &RootModule)]) -> Result<Command, Mistake> {
        let exactly =
            |names| Command { stacks: Selection(names), exact: true, ..Command::bare(self.verb) };
        if let Some(project) = &self.project {
            return Ok(exactly(vec![project.clone()]));
        }
        if self.dir.is_none() && self.workspace.is_none() {
            return Ok(Command::bare(self.verb));
        }
        let no_match = || Fault::NoMatch(self.flags());
        let dir = self.dir.as_ref().map(|dir| path::join("", dir).ok_or_else(no_match));
        let (dir, workspace) = (dir.transpose()?, self.workspace.as_deref());
        let having = |dir: Option<&str>, workspace: Option<&str>| -> Vec<_> {
            let fits = |module: &RootModule| {
                dir.is_none_or(|dir| module.dir.nfc().eq(dir.chars()))
                    && workspace.is_none_or(|workspace| module.workspace == workspace)
            };
            modules.iter().copied().filter(|(_, module)| fits(module)).collect()
        };
        let mut found =
            having(dir.as_deref().or(Some("")), workspace.or(Some(RootModule::DEFAULT_WORKSPACE)));
        if found.is_empty() {
            found = having(dir.as_deref(), workspace);
        }
        let distinct: BTreeSet<_> = found.iter().map(|(_, module)| *module).collect();
        let ids = found.iter().map(|(id, _)| *id);
        match distinct.len() {
            0 => Err(no_match().into()),
            1 if found.len() <= MAX_PATTERNS => Ok(exactly(ids.map(ToString::to_string).collect())),
            _ => Err(Fault::Ambiguous(self.flags(), ids.cloned().collect()).into()),
        }
    }

    fn flags(&self) -> String {
        let given = [("-d", &self.dir), ("-w", &self.workspace)];
        let given = given.iter().filter_map(|(flag, it)| Some(format!("{flag} {}", it.as_ref()?)));
        given.collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MODULES: [(&str, &str, &str); 6] = [
        ("db@eu", "db", "default"),
        ("db@us", "db", "default"),
        ("db/test@eu", "db", "test"),
        ("web@eu", "apps/we\u{301}b site", "eu"),
        ("web@us", "apps/we\u{301}b site", "us"),
        ("mail@eu", "mail", "eu"),
    ];

    /// The instances that `atlantis apply FLAGS` picks.
    fn picked(flags: &str) -> Result<String, Mistake> {
        let modules = MODULES.map(|(id, dir, workspace)| {
            (InstanceId::new(id), RootModule { dir: dir.into(), workspace: workspace.into() })
        });
        let modules: Vec<_> = modules.iter().map(|(id, module)| (id, module)).collect();
        let command = parse(&format!("atlantis apply {flags}"))?.command(&modules)?;
        let picked = command.pick(modules.iter().map(|(id, _)| (*id, id.as_str())));
        Ok(picked.unwrap_or_default().join(" "))
    }

    #[test]
    fn every_spelling_of_a_flag_picks_the_same() {
        for flags in [
            "-p db",
            "-pdb",
            "-p=db",
            "--project db",
            "--project='db'",
            "-d db",
            "--dir=./db/",
            "-w default --dir \"db\"",
            "-d db\n- a list of reasons",
        ] {
            assert_eq!(picked(flags).unwrap(), "db@eu db@us", "{flags}");
        }
        assert_eq!(picked("").unwrap().split(' ').count(), MODULES.len());
        assert_eq!(picked("-d 'apps/wéb site' --workspace us").unwrap(), "web@us");
    }

    #[test]
    fn one_flag_is_enough_only_if_it_fits_one_module() {
        assert_eq!(picked("-w test").unwrap(), "db/test@eu");
        assert_eq!(picked("-d mail").unwrap(), "mail@eu");
        let both = ["web@eu", "mail@eu"].map(InstanceId::new).to_vec();
        assert_eq!(picked("-w eu"), Err(Fault::Ambiguous("-w eu".into(), both).into()));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        for (flags, fault) in [
            ("db", Fault::Unsupported("db".into())),
            ("-p db --verbose", Fault::Unsupported("--verbose".into())),
            ("-- -target=a", Fault::Unsupported("--".into())),
            ("\r\n\r\n-p db", Fault::Unsupported("-p".into())),
            ("–p db", Fault::Unsupported("–p".into())),
            ("-p", Fault::NeedsOneValue("-p".into())),
            ("-d '' -w a", Fault::NeedsOneValue("-d".into())),
            ("-p -d db", Fault::NeedsOneValue("-p".into())),
            ("-p db --project web", Fault::NeedsOneValue("--project".into())),
            ("-p db -w test", Fault::Mixed),
            ("-d .", Fault::NoMatch("-d .".into())),
            ("-d ../db", Fault::NoMatch("-d ../db".into())),
            ("-d db -w eu", Fault::NoMatch("-d db -w eu".into())),
        ] {
            assert_eq!(picked(flags), Err(fault.into()), "{flags}");
        }
        assert_eq!(picked("-p *").unwrap(), "");
        assert_eq!(parse("atlantis unlock"), Err(Fault::Verb.into()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_word_widens_to_every_stack(
            flags in "(-p|-d|-w|--dir|db|eu|[ =.'\"`*/é-]){1,8}",
        ) {
            let count = picked(&flags).unwrap_or_default().split(' ').count();
            prop_assert!(count < MODULES.len() || flags.trim().is_empty());
        }
    }
}
