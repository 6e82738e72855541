//! Finds the deploying commands in a script's text, and splits them into options.

use std::collections::BTreeMap;

use stackhook_cloudformation::model::split_words;
use stackhook_domain::model::path;
use stackhook_domain::problem::{Location, quoted};

use crate::draft::{Stack, gap};
use crate::repository::Repository;
use crate::sources::templates::Omitted;
use crate::sources::variables;

const COMMANDS: [(&str, Omitted); 4] = [
    ("cloudformation deploy ", Omitted::Kept),
    ("sam deploy ", Omitted::Kept),
    ("cloudformation create-stack ", Omitted::Reset),
    ("cloudformation update-stack ", Omitted::Reset),
];

/// A word of a command, and the variable that keeps it from being known.
pub(super) struct Word {
    pub(super) written: String,
    pub(super) value: Result<String, String>,
}

/// One call of a tool that deploys a template.
pub(super) struct Command {
    pub(super) at: Location,
    pub(super) is_sam: bool,
    pub(super) omitted: Omitted,
    pub(super) options: BTreeMap<String, Vec<Word>>,
}

/// The variables that `text` sets exactly once, and for certain.
fn assignments(text: &str) -> BTreeMap<&str, &str> {
    let mut values = BTreeMap::<&str, Vec<&str>>::new();
    for line in text.lines() {
        let Some((name, value)) = line.trim().trim_start_matches("export ").split_once('=') else {
            continue;
        };
        let name = name.trim_end_matches(':').trim_end();
        let value = value.trim().trim_matches(['"', '\'']);
        let bare = name.trim_end_matches(['?', '+', ' ']);
        let is_certain = bare == name && !value.contains([' ', '`', ';', '"', '\'']);
        values.entry(bare).or_default().extend(vec![value; if is_certain { 1 } else { 2 }]);
    }
    let once = values.into_iter().filter_map(|(name, values)| match values.as_slice() {
        [only] => Some((name, *only)),
        _ => None,
    });
    once.collect()
}

/// The commands in `text`, with continued lines joined and known variables filled in.
pub(super) fn commands(text: &str, start: &Location) -> Vec<Command> {
    let known = assignments(text);
    let mut commands = Vec::new();
    let depth = |line: &str| line.len() - line.trim_start().len();
    let is_deploying = |line: &str| COMMANDS.iter().any(|(words, _)| line.contains(words));
    let mut lines = (1..).zip(text.lines().map(str::trim_end)).peekable();
    while let Some((number, first)) = lines.next() {
        let mut line = first.trim_start().to_owned();
        // An option on a new line with no backslash is YAML's folding, which ends with its depth.
        let mut folded: Option<usize> = None;
        while let Some((_, next)) = lines.next_if(|(_, next)| {
            line.ends_with('\\')
                || next.trim_start().starts_with("--")
                || folded.is_some_and(|least| depth(next) >= least)
        }) {
            let is_folded = !line.ends_with('\\') && depth(next) > 0;
            line.truncate(line.trim_end_matches('\\').len());
            line.extend([" ", next.trim_start()]);
            if folded.is_none() && is_folded && is_deploying(&line) {
                folded = Some(depth(next));
            }
        }
        let at = start.at(number, 1);
        if line.starts_with('#') || !is_deploying(&line) {
            continue;
        }
        let words = split_words(&line, &at)
            .unwrap_or_else(|_| line.split_whitespace().map(str::to_owned).collect());
        for words in words.split(|word| ["&&", "||", ";", "|", ">", "#"].contains(&word.as_str())) {
            let whole = words.join(" ");
            if let Some((name, omitted)) = COMMANDS.iter().find(|(name, _)| whole.contains(name)) {
                let (at, is_sam, options) =
                    (at.clone(), name.starts_with("sam"), options(words, &known));
                commands.push(Command { at, is_sam, omitted: *omitted, options });
            }
        }
    }
    commands
}

fn options(words: &[String], known: &BTreeMap<&str, &str>) -> BTreeMap<String, Vec<Word>> {
    let word = |written: &str| Word {
        written: written.to_owned(),
        value: variables::expand(written, |name| known.get(name).copied()),
    };
    let mut options = BTreeMap::<String, Vec<Word>>::new();
    let mut current = None;
    for text in words.iter().map(|text| text.trim_end_matches(';')) {
        if text.starts_with("--") || text == "-t" {
            let (name, value) = text.split_once('=').map_or((text, None), |(a, b)| (a, Some(b)));
            options.insert(name.to_owned(), Vec::from_iter(value.map(word)));
            current = Some(name);
        } else if let Some(values) = current.and_then(|name| options.get_mut(name))
            && !["cloudformation", "deploy", "create-stack", "update-stack"].contains(&text)
        {
            values.push(word(text));
        }
    }
    options
}

impl Command {
    pub(super) fn words<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a Word> {
        names.iter().filter_map(|name| self.options.get(*name)).flatten()
    }

    pub(super) fn first<'a>(&'a self, names: &'a [&str]) -> Option<&'a Word> {
        self.words(names).next()
    }

    /// The values of the option `name` that are known. The others are doubts of `stack`.
    pub(super) fn values(&self, name: &str, stack: &mut Stack) -> Vec<String> {
        let words = self.options.get(name).into_iter().flatten();
        let known = words.filter_map(|word| {
            if word.value.is_err() {
                let message = format!("{} in `{name}` is not known", quoted(&word.written));
                stack.doubt(gap(&self.at, message, "Write its value in the config."));
            }
            word.value.clone().ok()
        });
        known.collect()
    }

    /// The file that `written` names, from the script's folder or else from the root.
    pub(super) fn file(&self, repository: &Repository<'_>, written: &str) -> Option<String> {
        let folders = [path::parent(self.at.file()), ""].into_iter();
        let written = written.trim_start_matches("file://");
        folders.filter_map(|folder| path::join(folder, written)).find(|it| repository.has(it))
    }
}
