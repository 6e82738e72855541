//! The config's `policies`: Rego that judges plans, and objects that clusters must have.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rules::{WrittenRule, patterns, people};
use super::selector;
use super::targets::{self, Targets};
use crate::model::{Checked, FileRef, Files, Found, path};
use crate::pattern::Pattern;
use crate::policy::{Mode, Modules, Policy};
use crate::problem::{Location, Problem, Problems, quoted};
use crate::rules::{DriftRule, Rule, Setting};
use crate::shape::{Kind, Shape, key};
use crate::yaml::{self, Node, Pair, Value};

pub(super) const KIND: Kind = Kind::Either(&[Kind::Shape(&ON_PLANS), Kind::Shape(&ON_CLUSTERS)]);

const MODES: [(&str, Mode); 2] = [("inform", Mode::Inform), ("enforce", Mode::Enforce)];

const ON_PLANS: Shape = Shape::new(
    "a policy",
    &[
        key("rego", Kind::TEXTS, "The Rego files or folders that judge each plan.").required(),
        key("mode", Kind::Choice(&MODES), "Whether a violation is only shown, or stops the apply.")
            .required(),
        key("stacks", Kind::TEXTS, "The stacks that it judges: names or globs. Default: all."),
        key("targets", selector::KIND, "The targets that it judges. Default: all."),
        key("owners", Kind::TEXTS, "The users and teams who may waive it."),
    ],
);

const ON_CLUSTERS: Shape = Shape::new(
    "a policy on clusters",
    &[
        key("objects", Kind::Text, "A file or a folder of Open Cluster Management's policies.")
            .required()
            .expanded(),
        key("mode", Kind::Choice(&MODES), "Whether a violation is only shown, or put right.")
            .required(),
        key(
            "targets",
            selector::KIND,
            "The targets that it judges. Default: those with a cluster.",
        ),
    ],
);

/// What the stacks that stand for policies on clusters are called, before the policy's name.
pub const POLICY_STACK: &str = "policy/";

const LARGEST_POLICY: usize = 1 << 20;

/// The entries under `policies`, as far as the config file alone tells.
#[derive(Default)]
pub(crate) struct Written {
    on_plans: Vec<(String, Policy, Node)>,
    /// A policy on clusters is deployed, scanned and healed as a Kubernetes stack.
    pub(super) stacks: Vec<Pair>,
    pub(super) rules: Vec<WrittenRule>,
}

impl Written {
    pub(super) fn read(node: Option<&Node>, targets: &Targets, problems: &mut Problems) -> Self {
        let mut written = Self::default();
        for pair in node.and_then(|node| problems.take(node.pairs())).unwrap_or_default() {
            problems.take(written.add(pair, targets));
        }
        written
    }

    fn add(&mut self, pair: &Pair, targets: &Targets) -> Checked<()> {
        let (name, node) = (&*pair.key, &pair.value);
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            let problem = pair.location.error(format!("a policy cannot be named {}", quoted(name)));
            return Err(problem.with_help("Use letters, digits, `-` and `_`.").into());
        }
        node.pairs()?;
        let unknown = match node.get("objects") {
            Some(_) => ON_CLUSTERS.unknown_keys(node),
            None => {
                node.unknown_keys(ON_PLANS.place, &[ON_PLANS.names(), vec!["objects"]].concat())
            }
        };
        if !unknown.is_empty() {
            return Err(unknown);
        }
        let lacks = |what: &str, help| {
            pair.location.error(format!("the policy `{name}` has no {what}")).with_help(help)
        };
        let written_mode =
            node.get("mode").ok_or_else(|| lacks("`mode`", "Write `inform` or `enforce`."))?;
        let mode = written_mode.choice(&MODES)?;
        if let Some(objects) = node.get("objects") {
            return self.add_stack(pair, objects, (mode, written_mode), targets);
        }
        node.get("rego").ok_or_else(|| lacks("rules", "Give it `rego` or `objects`."))?;
        let owners = node.get("owners").map(|owners| {
            people(owners)?.ok_or_else(|| owners.error("a policy's `owners` must be named"))
        });
        let policy = Policy {
            mode,
            stacks: node.get("stacks").map(patterns).transpose()?.unwrap_or_default(),
            targets: node.get("targets").map(targets::selector).transpose()?.unwrap_or_default(),
            owners: owners.transpose()?,
            modules: Modules::new(),
        };
        self.on_plans.push((name.to_owned(), policy, node.clone()));
        Ok(())
    }

    fn add_stack(
        &mut self,
        pair: &Pair,
        objects: &Node,
        (mode, written): (Mode, &Node),
        targets: &Targets,
    ) -> Checked<()> {
        let (at, name) = (&pair.location, format!("{POLICY_STACK}{}", pair.key));
        let chosen =
            pair.value.get("targets").cloned().map_or_else(|| clusters(targets, at), Ok)?;
        let engine = map(at, [("policy", objects.clone()), ("mode", written.clone())]);
        let value = map(at, [("targets", chosen), ("kubernetes", engine)]);
        if mode == Mode::Enforce {
            let stacks = vec![Pattern::new(&name).map_err(|cause| at.error(cause))?];
            let rule =
                Rule { stacks, settings: vec![Setting::Drift(DriftRule::Heal)], ..Rule::default() };
            self.rules.push(WrittenRule { rule, node: map(at, []) });
        }
        self.stacks.push(Pair { key: name.into(), location: at.clone(), value });
        Ok(())
    }

    /// Where each policy on plans is written.
    pub(crate) fn locations(&self) -> BTreeMap<String, Location> {
        self.on_plans.iter().map(|(name, _, node)| (name.clone(), node.location.clone())).collect()
    }

    /// The `stacks` of each policy on plans, with the policy's node.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = (&[Pattern], &Node)> {
        self.on_plans.iter().map(|(_, policy, node)| (policy.stacks.as_slice(), node))
    }

    /// The policies on plans, with their files.
    pub(crate) fn load(
        &self,
        targets: &Targets,
        files: &mut Files<'_>,
        problems: &mut Problems,
    ) -> BTreeMap<String, Policy> {
        let load = |(name, policy, node): &(String, Policy, Node)| {
            if let Some(chosen) = node.get("targets") {
                targets.choose(&policy.targets, chosen, problems);
            }
            let modules = problems.take(modules(node.get("rego")?, files))?;
            Some((name.clone(), Policy { modules, ..policy.clone() }))
        };
        self.on_plans.iter().filter_map(load).collect()
    }
}

fn map<const N: usize>(at: &Location, members: [(&str, Node); N]) -> Node {
    let pair = |(key, value): (&str, Node)| Pair { key: key.into(), location: at.clone(), value };
    Node { location: at.clone(), tag: None, value: Value::Map(members.map(pair).into()) }
}

/// The list of the targets that have a cluster.
fn clusters(targets: &Targets, at: &Location) -> Result<Node, Problem> {
    let node = |value| Node { location: at.clone(), tag: None, value };
    let names = targets.declared.iter().filter(|(_, target)| target.has_cluster());
    let names: Arc<[_]> = names
        .map(|(name, _)| node(Value::Scalar { text: name.as_str().into(), plain: false }))
        .collect();
    if names.is_empty() {
        return Err(at.error("this policy is for clusters, and no target has a `cluster`"));
    }
    Ok(node(Value::List(names)))
}

/// The `.rego` files at the paths that `node` lists, and below them.
fn modules(node: &Node, files: &mut Files<'_>) -> Checked<Modules> {
    let mut found = Vec::new();
    for item in node.items()? {
        let at = &item.location;
        match files.find(path::parent(at.file()), item.text()?, at)? {
            Found::File(file) => found.push(file),
            Found::Folder(folder) => {
                found.extend(
                    files
                        .list(&folder, at)?
                        .into_values()
                        .filter(|file| file.path.ends_with(".rego")),
                );
            }
        }
    }
    if found.is_empty() {
        return Err(node.error("`rego` names no `.rego` file").into());
    }
    let mut problems = Problems::default();
    let mut text = |file: &FileRef| {
        let read = files.read(file, &node.location);
        let text =
            read.and_then(|bytes| Ok(yaml::decode(&file.path, &bytes)?.replace("\r\n", "\n")));
        Some((file.path.clone(), problems.take(text)?))
    };
    let modules: Modules = found.iter().filter_map(&mut text).collect();
    if modules.values().map(String::len).sum::<usize>() > LARGEST_POLICY {
        problems.add(node.error("this policy's files are larger than the limit of 1 MB"));
    }
    problems.or(modules)
}
