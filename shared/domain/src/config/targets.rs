//! The config's `targets`, and choices among them.

use std::collections::BTreeMap;

use super::discover::{DISCOVER, Discover, Origin};
pub(crate) use super::selector::selector;
use super::{fingerprint, review, site};
use crate::digest::{Digest, Hasher};
use crate::fleet::{Discovery, Source};
use crate::graph;
use crate::ids::InstanceId;
use crate::problem::{Problem, Problems, listed, quoted};
use crate::rules::{Labels, Selector};
use crate::shape::{Kind, Shape, key};
use crate::yaml::{Literal, Node, Pair, Value};

pub(super) const ACCOUNT: Kind = Kind::Pattern("^[0-9]{12}$");
pub(super) const REGION: Kind = Kind::Pattern("^[a-z]+(-[a-z]+)+-[0-9]+$");

pub(super) const TARGET: Shape = Shape::new(
    "a target",
    &[
        key("account", ACCOUNT, "The AWS account. Default: stackhook's own."),
        key("region", REGION, "Where its stacks go. Default: stackhook's own."),
        key("branch", Kind::Text, "The branch that it follows. Default: the default branch."),
        key("after", Kind::TEXTS, "The targets on which a commit must be live first."),
        key("labels", Kind::NAMED_TEXTS, "What stacks and rules choose it by."),
        key("vars", Kind::VALUES, "Values for `${{ target.vars.NAME }}`."),
        key("network", Kind::Text, "The network that its jobs run in, as the operator named it."),
        key("cluster", site::KIND, "The Kubernetes cluster that its jobs reach."),
        key("review_envs", Kind::Boolean, "Whether it takes review environments."),
        key("max_review_envs", Kind::COUNT, "How many requests may have one here. Default: 20."),
        key(
            "discover",
            Kind::Shape(&DISCOVER),
            "Makes a target of each account or cluster that is found.",
        ),
    ],
);

/// A target as written, before the installation's defaults are filled in.
#[derive(Clone)]
pub(crate) struct Declared {
    pub(crate) account: Option<String>,
    pub(crate) region: Option<String>,
    pub(crate) branch: Option<String>,
    /// The targets that come first, and where each is named.
    pub(crate) after: BTreeMap<String, Node>,
    pub(crate) labels: Labels,
    pub(crate) vars: Option<Node>,
    pub(crate) network: Option<String>,
    /// Its references are expanded for each instance.
    pub(crate) cluster: Option<Node>,
    /// Its `network` and `cluster` as written, if it has either.
    pub(crate) site: Option<Node>,
    /// How many requests may have review environments here; `None` if it takes none.
    pub(crate) review_envs: Option<u32>,
    /// Set until it is replaced by the targets that it stands for.
    pub(super) discover: Option<Discover>,
    /// Set in those.
    pub(crate) origin: Option<Origin>,
    pub(crate) fingerprint: Digest,
}

/// All targets. As written, there is at least one.
pub(crate) struct Targets {
    pub(crate) declared: BTreeMap<String, Declared>,
    /// What stands for the meaning of each entry under `targets`.
    pub(crate) entries: BTreeMap<String, Digest>,
    /// The entries that were replaced by what they stand for.
    pub(crate) discoveries: BTreeMap<String, Discovery>,
    /// The entry for a stack that names none, if there is just one besides those for reviews.
    pub(crate) only_one: Option<String>,
    /// Stands for all of them.
    pub(crate) fingerprint: Digest,
}

impl Targets {
    pub(super) fn read(node: Option<&Node>, problems: &mut Problems) -> Self {
        let pairs = node.and_then(|node| problems.take(some_pairs(node))).unwrap_or_default();
        let mut declared: BTreeMap<_, _> = pairs
            .iter()
            .map(|pair| (pair.key.to_string(), Declared::read(pair, problems)))
            .collect();
        if declared.is_empty() {
            declared.insert(InstanceId::DEFAULT_TARGET.to_owned(), Declared::with_defaults());
        }
        let fingerprint = declared.iter().fold(Hasher::new("targets 1"), |all, (name, target)| {
            all.field(name).field(target.fingerprint)
        });
        let mut regular = declared.iter().filter(|(_, target)| target.review_envs.is_none());
        let only_one = regular.next().filter(|_| regular.next().is_none());
        let mut targets = Self {
            only_one: only_one.map(|(name, _)| name.clone()),
            entries: declared.iter().map(|(name, it)| (name.clone(), it.fingerprint)).collect(),
            discoveries: BTreeMap::new(),
            fingerprint: fingerprint.finish(),
            declared,
        };
        targets.check_after(problems);
        targets
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.declared.keys().map(String::as_str)
    }

    /// The names that the config gives.
    pub(crate) fn entry_names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The targets that the `targets` key at `node` chooses; `None` after an error.
    pub(crate) fn choose(
        &self,
        selector: &Selector,
        node: &Node,
        problems: &mut Problems,
    ) -> Option<Vec<&str>> {
        if let Selector::Names(names) = selector {
            let items = node.items().unwrap_or_default();
            let unknown = names.iter().zip(items).find(|(name, _)| !self.may_have(name));
            if let Some((name, item)) = unknown {
                problems.add(self.unknown(name, item));
                return None;
            }
        }
        let chosen = self.declared.iter().filter(|(name, target)| match selector {
            Selector::All => target.review_envs.is_none(),
            _ => target.is_chosen_by(selector, name),
        });
        let chosen: Vec<&str> = chosen.map(|(name, _)| name.as_str()).collect();
        if chosen.is_empty() && matches!(selector, Selector::All) && self.discoveries.is_empty() {
            let problem =
                node.error("`all` leaves out targets with `review_envs`, and no other is left");
            problems.add(problem.with_help("Add a target, or name this one."));
            return None;
        }
        if chosen.is_empty() {
            let labels = self.declared.values().flat_map(|target| &target.labels);
            let mut labels: Vec<_> = labels.map(|(key, value)| format!("{key}: {value}")).collect();
            labels.sort();
            labels.dedup();
            let help = match &labels[..] {
                [] => "No target has `labels`.".to_owned(),
                _ => format!("The targets have {}.", listed(labels.iter().map(String::as_str))),
            };
            problems.add(node.location.warning("this selector matches no target").with_help(help));
        }
        Some(chosen)
    }

    pub(super) fn unknown(&self, name: &str, at: &Node) -> Problem {
        at.error(format!("unknown target {}", quoted(name))).suggesting(name, self.entry_names())
    }

    /// Reports, and drops, what would make a commit wait for ever.
    fn check_after(&mut self, problems: &mut Problems) {
        let names: Vec<&str> = self.names().collect();
        let mut edges = Vec::new();
        let mut sound = true;
        for (name, target) in &self.declared {
            for (earlier, at) in &target.after {
                let Some(other) = self.declared.get(earlier) else {
                    problems.add(self.unknown(earlier, at));
                    sound = false;
                    continue;
                };
                if follow_different_branches(target, other) {
                    let message = format!("`{name}` and `{earlier}` follow different branches");
                    problems.add(
                        at.error(message).with_help("`after` orders the targets of one branch."),
                    );
                }
            }
            let earlier =
                target.after.keys().filter_map(|name| names.binary_search(&name.as_str()).ok());
            edges.push(earlier.collect());
        }
        for cycle in graph::depths(&edges).err().unwrap_or_default() {
            let path: Vec<&str> =
                cycle.iter().filter_map(|index| names.get(*index).copied()).collect();
            if let [first, second, ..] = path[..]
                && let Some(at) =
                    self.declared.get(first).and_then(|target| target.after.get(second))
            {
                problems.add(at.error(format!("`after` forms a cycle: {}", graph::arrows(&path))));
            }
            sound = false;
        }
        if !sound {
            self.declared.values_mut().for_each(|target| target.after.clear());
        }
    }
}

/// Only the forge knows the default branch's name, so a target without `branch` may match any.
pub(crate) fn follow_different_branches(a: &Declared, b: &Declared) -> bool {
    matches!((&a.branch, &b.branch), (Some(a), Some(b)) if a != b)
}

fn some_pairs(node: &Node) -> Result<&[Pair], Problem> {
    match node.pairs()? {
        [] => {
            Err(node.error("`targets` is empty").with_help("Leave it out to have one, `default`."))
        }
        pairs => Ok(pairs),
    }
}

impl Declared {
    pub(super) fn has_cluster(&self) -> bool {
        let source = self.discover.as_ref().map(|discover| &discover.source);
        self.cluster.is_some() || matches!(source, Some(Source::Eks(_)))
    }

    fn with_defaults() -> Self {
        Self {
            account: None,
            region: None,
            branch: None,
            after: BTreeMap::new(),
            labels: Labels::new(),
            vars: None,
            network: None,
            cluster: None,
            site: None,
            review_envs: None,
            discover: None,
            origin: None,
            fingerprint: Digest::of("default target"),
        }
    }

    fn read(pair: &Pair, problems: &mut Problems) -> Self {
        let (name, node) = (&*pair.key, &pair.value);
        let allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
        if name.is_empty() || name == "all" || !name.chars().all(allowed) {
            let problem = pair.location.error(format!("a target cannot be named {}", quoted(name)));
            problems.add(problem.with_help("Use letters, digits, `-` and `_`; `all` is reserved."));
        }
        problems.take(node.pairs());
        problems.add(TARGET.unknown_keys(node));
        let vars = node.get("vars").filter(|vars| problems.take(vars.pairs()).is_some());
        vars.into_iter().for_each(|vars| warn_of_references(vars, problems));
        let after = node.get("after").and_then(|after| problems.take(after.items()));
        let named = |item: &Node| Some((problems.take(item.text())?.to_owned(), item.clone()));
        Self {
            after: after.unwrap_or_default().iter().filter_map(named).collect(),
            account: node.get("account").and_then(|node| problems.take(account(node))),
            region: node.get("region").and_then(|node| problems.take(region(node))),
            branch: node.get("branch").and_then(|node| problems.take(branch(node))),
            labels: node
                .get("labels")
                .and_then(|node| problems.take(labels(node)))
                .unwrap_or_default(),
            vars: vars.cloned(),
            network: node.get("network").and_then(|node| problems.take(site::network(node))),
            cluster: (node.get("cluster").cloned())
                .filter(|node| problems.take(site::check_cluster(node)).is_some()),
            site: only(node, &["network", "cluster"]),
            review_envs: problems.take(review::limit(node)).flatten(),
            discover: node.get("discover").and_then(|it| problems.take(Discover::read(it, node))),
            origin: None,
            fingerprint: fingerprint::of(node),
        }
    }
}

/// The map at `node` with just `keys`; `None` if it has none of them.
fn only(node: &Node, keys: &[&str]) -> Option<Node> {
    let pairs = node.as_map()?.iter().filter(|pair| keys.contains(&&*pair.key));
    let pairs: Vec<_> = pairs.cloned().collect();
    (!pairs.is_empty()).then(|| Node { value: Value::Map(pairs.into()), ..node.clone() })
}

fn warn_of_references(node: &Node, problems: &mut Problems) {
    match &node.value {
        Value::Scalar { text, .. } if text.contains("${{") => {
            let problem = node.location.warning("references in `vars` are not expanded");
            problems.add(problem.with_help("Write the reference in the stack's entry."));
        }
        Value::List(items) => items.iter().for_each(|item| warn_of_references(item, problems)),
        Value::Map(pairs) => {
            pairs.iter().for_each(|pair| warn_of_references(&pair.value, problems))
        }
        Value::Null | Value::Scalar { .. } => {}
    }
}

pub(super) fn account(node: &Node) -> Result<String, Problem> {
    let text = node.text()?;
    if text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(text.to_owned());
    }
    let problem = node.error(format!("{} is not an AWS account", quoted(text)));
    Err(problem
        .with_help("Write all 12 digits, leading zeros included, with nothing between them."))
}

/// Checks the shape only, so that new regions need no new release.
pub(crate) fn region<T: Literal>(node: &Node<T>) -> Result<String, Problem> {
    let text = node.text()?;
    let made_of =
        |part: &str, kind: fn(&u8) -> bool| !part.is_empty() && part.as_bytes().iter().all(kind);
    match text.rsplit_once('-') {
        Some((words, number))
            if words.contains('-')
                && words.split('-').all(|word| made_of(word, u8::is_ascii_lowercase))
                && made_of(number, u8::is_ascii_digit) =>
        {
            Ok(text.to_owned())
        }
        _ => Err(node
            .error(format!("{} is not an AWS region", quoted(text)))
            .with_help("Write it like `eu-west-1`.")),
    }
}

fn branch(node: &Node) -> Result<String, Problem> {
    let text = node.text()?;
    let name = text.strip_prefix("refs/heads/").unwrap_or(text);
    let forbidden = |c: char| c.is_control() || c.is_whitespace() || "~^:?*[\\".contains(c);
    if name.contains(forbidden) || name.contains("..") || name.split('/').any(str::is_empty) {
        let problem = node.error(format!("{} is not a branch's name", quoted(text)));
        return Err(problem.with_help("A target follows exactly one branch."));
    }
    Ok(name.to_owned())
}

pub(super) fn labels(node: &Node) -> Result<Labels, Problem> {
    node.pairs()?
        .iter()
        .map(|pair| Ok((pair.key.to_string(), pair.value.text()?.to_owned())))
        .collect()
}
