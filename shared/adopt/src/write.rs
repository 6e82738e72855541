//! The config's text.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::problem::{Problem, quoted};

use crate::SCHEMA_FILE;
use crate::datum::{Datum, Writer, indented, is_unprintable, scalar};
use crate::draft::{Draft, Place, Stack, Standing};

/// Where comments wrap, leaving room for their indentation.
const WIDTH: usize = 92;

/// Stands for a cluster's name. EKS allows no such name, so nothing can be deployed there.
const NO_CLUSTER: &str = "<the cluster's name>";

const INTRODUCTION: &str = "Written by `stackhook init`. Each TODO is something that could not be \
    carried over. `stackhook check` validates this file, and `stackhook plan` compares it with \
    what is deployed. A merge applies it, unless a rule says otherwise.";

const EXAMPLE: [&str; 4] =
    ["# stacks:", "#   network:", "#     cloudformation:", "#       template: network.yaml"];

/// What is said above a key of an engine's block.
const REMARKS: [(&str, &str); 2] = [
    ("keep_parameters", "These keep the values of the live stack, whatever the repository says."),
    ("service_role", "The installation must list this role in `ServiceRoleArns`."),
];

/// The whole config.
pub(crate) fn config(draft: &Draft) -> String {
    let layout = Layout::of(draft);
    let mut lines = vec![format!("# yaml-language-server: $schema={SCHEMA_FILE}"), "#".to_owned()];
    lines.extend(comment(INTRODUCTION));
    lines.push("version: 1".to_owned());
    if draft.atlantis_comments {
        lines.push(String::new());
        lines.extend(comment("`atlantis plan` and `atlantis apply` work as comments."));
        lines.push("atlantis_comments: true".to_owned());
    }
    let stacks: Vec<_> = draft.stacks.iter().collect();
    let notes: BTreeSet<_> = draft.notes.iter().collect();
    let sections = [
        layout.targets(layout.targets.keys().copied()),
        layout.stacks(&stacks),
        rules(draft),
        notes.into_iter().flat_map(todo).collect(),
    ];
    for section in sections.into_iter().filter(|section| !section.is_empty()) {
        lines.push(String::new());
        lines.extend(section);
    }
    lines.join("\n") + "\n"
}

/// Which target each stack goes to.
pub(crate) struct Layout<'a> {
    targets: BTreeMap<&'a Place, String>,
    places: BTreeMap<&'a str, &'a Place>,
}

impl<'a> Layout<'a> {
    pub(crate) fn of(draft: &'a Draft) -> Self {
        let places: BTreeMap<_, _> =
            draft.stacks.iter().map(|stack| (stack.name.as_str(), &stack.place)).collect();
        let distinct: BTreeSet<&Place> = places.values().copied().collect();
        let mut uses = BTreeMap::<String, usize>::new();
        distinct.iter().for_each(|place| *uses.entry(target_name(place, 1)).or_default() += 1);
        let mut taken = BTreeSet::from(["all".to_owned()]);
        let mut name = |place: &Place| {
            let is_shared = uses.get(&target_name(place, 1)).is_some_and(|count| *count > 1);
            let base = target_name(place, if is_shared { usize::MAX } else { 1 });
            let numbered = (2..).map(|number: usize| format!("{base}-{number}"));
            let mut names = std::iter::once(base.clone()).chain(numbered);
            names.find(|name| taken.insert(name.clone())).unwrap_or_default()
        };
        Self { targets: distinct.into_iter().map(|place| (place, name(place))).collect(), places }
    }

    /// A config that has just `stacks`.
    pub(crate) fn trial(&self, stacks: &[&Stack]) -> String {
        let places: BTreeSet<&Place> = stacks.iter().map(|stack| &stack.place).collect();
        let version = vec!["version: 1".to_owned()];
        [version, self.targets(places), self.stacks(stacks)].concat().join("\n") + "\n"
    }

    fn target(&self, place: &Place) -> &str {
        self.targets.get(place).map_or("", String::as_str)
    }

    fn targets<'p>(&self, places: impl IntoIterator<Item = &'p Place>) -> Vec<String> {
        if self.targets.keys().all(|place| **place == Place::default()) {
            return Vec::new();
        }
        let mut lines = comment("An account or a region that is left out is stackhook's own.");
        lines.push("targets:".to_owned());
        for place in places {
            let Place { account, profile, region, branch, cluster } = place;
            let mut entry = Vec::new();
            if let Some(profile) = profile {
                let profile = quoted(profile);
                entry.extend(comment(&format!(
                    "TODO Set `account` to that of the profile {profile}."
                )));
            }
            let given = [("account", account), ("region", region), ("branch", branch)];
            let mut keys: Vec<_> = (given.into_iter())
                .filter_map(|(key, value)| Some((key, Datum::from(value.as_deref()?))))
                .collect();
            if cluster.is_some() {
                entry.extend(comment("TODO Name the cluster, or write `{ server, ca, token }`."));
                keys.push(("cluster", Datum::map([("eks", NO_CLUSTER)])));
            }
            entry.push(format!(
                "{}: {}",
                scalar(self.target(place)),
                PLAIN.flow(&Datum::map(keys))
            ));
            lines.extend(indented(entry));
        }
        lines
    }

    fn stacks(&self, stacks: &[&Stack]) -> Vec<String> {
        if stacks.is_empty() {
            let mut lines = comment("No stack was found. Replace the last line, like this:");
            lines.extend(EXAMPLE.into_iter().chain(["stacks: {}"]).map(str::to_owned));
            return lines;
        }
        let mut lines = if stacks.iter().any(|stack| stack.is_active()) {
            vec!["stacks:".to_owned()]
        } else {
            vec!["stacks: {}  # Take out the `{}` when you bring a stack back.".to_owned()]
        };
        for (index, stack) in stacks.iter().enumerate() {
            lines.extend((index > 0).then(String::new));
            let mut entry = comment(&format!("From {}", stack.origin.file()));
            entry.extend(stack.notes.iter().collect::<BTreeSet<_>>().into_iter().flat_map(todo));
            let prefix = if stack.is_active() { "" } else { "# " };
            entry.extend(self.entry(stack).into_iter().map(|line| format!("{prefix}{line}")));
            lines.extend(indented(entry));
        }
        lines
    }

    fn entry(&self, stack: &Stack) -> Vec<String> {
        let refer = |name: &str| match self.places.get(name) {
            Some(place) if **place != stack.place => format!("{name}@{}", self.target(place)),
            _ => name.to_owned(),
        };
        let writer = Writer { refer: &refer };
        let target = (self.targets.len() > 1).then(|| self.target(&stack.place));
        let keys = [
            ("targets", Datum::list(target)),
            ("depends_on", Datum::list(stack.depends_on.iter().map(|name| refer(name)))),
            ("watch", Datum::list(stack.watch.iter().cloned())),
        ];
        let keys = keys.iter().filter(|(_, value)| !value.is_empty());
        let mut body: Vec<_> = keys.flat_map(|(key, value)| writer.member(key, value)).collect();
        body.push(format!("{}:", stack.engine));
        for (key, value) in &stack.block {
            let remark = REMARKS.iter().find(|(remarked, _)| remarked == key);
            body.extend(indented(remark.map(|(_, text)| comment(text)).unwrap_or_default()));
            body.extend(indented(writer.member(key, value)));
        }
        std::iter::once(format!("{}:", scalar(&stack.name))).chain(indented(body)).collect()
    }
}

/// For values that refer to no stack.
const PLAIN: Writer<'static> = Writer { refer: &|name| name.to_owned() };

/// A name from the `count` most telling facts of `place`.
fn target_name(place: &Place, count: usize) -> String {
    let Place { account, profile, region, branch, cluster } = place;
    let facts = [cluster, profile, branch, region, account].into_iter().flatten().take(count);
    let name = facts.map(String::as_str).collect::<Vec<_>>().join("-");
    match name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-") {
        name if name.is_empty() => "default".to_owned(),
        name => name,
    }
}

fn rules(draft: &Draft) -> Vec<String> {
    let mut rules = Vec::new();
    let mut add = |remark: &str, setting: &str, chosen: fn(&Stack) -> bool| {
        let stacks = draft.stacks.iter().filter(|stack| stack.is_active() && chosen(stack));
        let names = Datum::list(stacks.map(|stack| stack.name.as_str()));
        if !names.is_empty() {
            rules.extend(comment(remark));
            rules.push(format!("- {setting}"));
            rules.extend(indented(PLAIN.member("stacks", &names)));
        }
    };
    add("Atlantis required an approval for these.", "approvals: 1", |stack| stack.needs_approval);
    add(
        "These wait for `stackhook apply` after a merge. Take each off the list once its TODOs \
         are settled and its plan is what you expect.",
        "apply: manual",
        |stack| stack.standing == Standing::Manual,
    );
    rules.extend(draft.automerge.then(|| "- automerge: true".to_owned()));
    let heading = (!rules.is_empty()).then(|| "rules:".to_owned());
    heading.into_iter().chain(indented(rules)).collect()
}

fn todo(note: &Problem) -> Vec<String> {
    let Problem { file, line, message, help, .. } = note;
    let mut lines =
        comment(&format!("TODO {file}:{line}: {message}. {}", help.as_deref().unwrap_or_default()));
    lines.iter_mut().skip(1).for_each(|line| *line = line.replacen('#', "#  ", 1));
    lines
}

/// `text` as comment lines. Nothing in it can end the comment.
fn comment(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(|c| c == ' ' || is_unprintable(c)).filter(|word| !word.is_empty()) {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            _ => lines.push(format!("# {word}")),
        }
    }
    lines
}
