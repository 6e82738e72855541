//! From a commit's tree to its workspace.

use std::collections::{BTreeMap, BTreeSet};

use super::inspect::{Inspector, Results};
use super::links::{Linked, Linker};
use super::placing::{self, Placer};
use super::slots::{Slot, Slots};
use super::{CONFIG_FILE, Cache, Home, Input, Instance, Target, Unresolved, Workspace, waves};
use crate::config::{self, Config, Loader, Substitute};
use crate::fleet::Fleet;
use crate::ids::Sha;
use crate::model::{Files, Model};
use crate::pattern::Pattern;
use crate::problem::{self, Location, Problem, Problems, Severity, quoted};
use crate::rules::{RuleBook, Setting};
use crate::tree::{File, Mode, Tree, blob_hash};
use crate::yaml::Node;

/// How many unmatched rules get a search for the nearest name, which is slow among thousands.
const SUGGESTIONS: usize = 100;

/// Reads commits. It does no I/O: it says which blobs it misses, and is called again.
#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    /// The engines. One cache serves one set of them.
    pub models: &'a [Box<dyn Model>],
    /// The default of every target.
    pub home: &'a Home,
    /// The blobs that are loaded, and what earlier calls made of them.
    pub cache: &'a Cache,
}

impl Resolver<'_> {
    /// The workspace of one commit, as far as Git alone tells.
    pub fn resolve(&self, tree: &Tree) -> Result<Workspace, Unresolved> {
        self.resolve_in(tree, &Fleet::default())
    }

    /// The same, with what is known of the `fleet`.
    pub fn resolve_in(&self, tree: &Tree, fleet: &Fleet) -> Result<Workspace, Unresolved> {
        self.resolve_with(tree, None, fleet, &mut |_, _| Ok(None))
    }

    /// One commit, with the review environments of the request `number`. A copy takes the place of
    /// any other instance of its stack on its target, so that copies refer to each other.
    pub fn resolve_review(&self, tree: &Tree, number: u64) -> Result<Workspace, Unresolved> {
        self.resolve_with(tree, Some(number), &Fleet::default(), &mut |_, _| Ok(None))
    }

    /// The workspace of a commit that has just these files, given by path and content.
    pub fn resolve_files(
        &self,
        files: &[(impl AsRef<str>, impl AsRef<[u8]>)],
    ) -> Result<Workspace, Unresolved> {
        self.resolve(&Tree::from_files(files.iter().map(|(path, content)| {
            let hash = blob_hash(content.as_ref());
            self.cache.insert(hash.clone(), content.as_ref().into());
            (path, File { mode: Mode::Plain, hash })
        })))
    }

    pub(super) fn resolve_with(
        &self,
        tree: &Tree,
        review: Option<u64>,
        fleet: &Fleet,
        substitute: &mut Substitute<'_>,
    ) -> Result<Workspace, Unresolved> {
        if !tree.entries.keys().any(|name| config::is_config_name(name)) {
            return Err(Unresolved::NoConfig);
        }
        let engines: Vec<_> = self.models.iter().map(|model| model.key()).collect();
        let mut files = Files::new(tree, self.cache);
        let mut problems = Problems::default();
        let mut config =
            Loader { files: &mut files, engines: &engines, substitute, problems: &mut problems }
                .load();
        if let Some(config) = &mut config {
            config.targets = config.targets.discovered(fleet, self.home, &mut problems);
        }
        let choices = &fleet.choices;
        let slots = config
            .as_ref()
            .and_then(|config| Slots::of(config, review, choices, &mut files, &mut problems));
        let (Some(config), Some(mut slots)) = (&config, slots) else {
            all_loaded(files.missing())?;
            return Err(invalid(problems.list));
        };

        let policies = config.policies.load(&config.targets, &mut files, &mut problems);
        let mut results =
            Inspector { resolver: self, tree, targets: &config.targets, slots: &slots }.all();
        all_loaded(
            files.missing().iter().chain(results.values().flat_map(|result| &result.usage.missing)),
        )?;
        placing::strand(&mut slots, &mut results, &mut problems);
        let slots = &slots;
        problems.add(instance_problems(slots, &results));
        let linked =
            Linker { slots, results: &results, targets: &config.targets }.link(&mut problems);
        check_rules(config, slots, &mut problems);
        if problems.failed {
            return Err(invalid(problems.list));
        }

        let mut workspace = self.without_instances(config, tree);
        let instances =
            linked.into_iter().map(|links| instance(links, &results, &workspace.rule_book));
        let Some(mut instances) = instances.collect::<Option<Vec<_>>>() else {
            return Err(invalid(problems.list));
        };
        workspace.empty_for_each = slots.empty_for_each.clone();
        Placer { slots, results: &results, choices }.place(
            &mut instances,
            &mut workspace,
            &mut problems,
        );
        if review.is_none() {
            instances = waves::assign(instances, config, &results, &mut problems);
        }
        if problems.failed {
            return Err(invalid(problems.list));
        }
        workspace.set_instances(instances);
        (workspace.policies, workspace.policy_locations) = (policies, config.policies.locations());
        workspace.warnings = problem::condense(problems.list);
        let read = results.values().flat_map(|result| &result.usage.read);
        workspace.read = read.chain(&files.usage.read).cloned().collect();
        Ok(workspace)
    }

    fn without_instances(&self, config: &Config, tree: &Tree) -> Workspace {
        let mut workspace = Workspace {
            rule_book: config::rules::book(&config.rules),
            tree: tree.clone(),
            discoveries: config.targets.discoveries.clone(),
            atlantis_comments: config.atlantis_comments,
            has_reviews: config.stacks.values().any(|it| it.node.get("review_env").is_some()),
            ..Workspace::default()
        };
        for (name, stack) in &config.stacks {
            workspace.fingerprints.insert(Input::Entry(name.clone()), stack.fingerprint);
        }
        for (name, fingerprint) in &config.targets.entries {
            workspace.fingerprints.insert(Input::Target(name.clone()), *fingerprint);
        }
        for (name, declared) in &config.targets.declared {
            let target = Target {
                account: declared.account.as_ref().unwrap_or(&self.home.account).clone(),
                region: declared.region.as_ref().unwrap_or(&self.home.region).clone(),
                branch: declared.branch.clone(),
                after: declared.after.keys().cloned().collect(),
                labels: declared.labels.clone(),
                site: declared.site.as_ref().map(config::fingerprint::of),
                review_envs: declared.review_envs,
            };
            workspace.targets.insert(name.clone(), target);
        }
        workspace
    }
}

fn all_loaded<'a>(
    missing: impl IntoIterator<Item = (&'a String, &'a Sha)>,
) -> Result<(), Unresolved> {
    let by_hash: BTreeMap<_, _> = missing.into_iter().map(|(path, hash)| (hash, path)).collect();
    let blobs: Vec<_> =
        by_hash.into_iter().map(|(hash, path)| (path.clone(), hash.clone())).collect();
    if blobs.is_empty() { Ok(()) } else { Err(Unresolved::Missing(blobs)) }
}

/// A failure always has a cause to show, even if an engine gave none.
fn invalid(mut problems: Vec<Problem>) -> Unresolved {
    if !problems.iter().any(Problem::is_error) {
        let problem =
            Location::start_of(CONFIG_FILE, "").error("a stack was refused with no cause");
        problems.push(problem.with_help("This is a fault in stackhook; please report it."));
    }
    Unresolved::Invalid(problem::condense(problems))
}

/// Each problem once. Where an entry has many instances, it says which of them it is about.
fn instance_problems(slots: &Slots<'_>, results: &Results) -> Vec<Problem> {
    let mut sufferers = BTreeMap::<&Problem, Vec<&Slot<'_>>>::new();
    for (id, inspected) in results {
        for problem in inspected.result.as_ref().err().into_iter().flatten() {
            sufferers.entry(problem).or_default().extend(slots.all.get(id));
        }
    }
    let named = |(problem, slots): (&Problem, Vec<&Slot<'_>>)| {
        let mut problem = problem.clone();
        if let [first, .., last] | [first @ last] = slots[..]
            && (first.has_siblings || *problem.file != *first.stack.location.file())
            && problem.severity == Severity::Error
        {
            let others = if first.id == last.id { "" } else { " and others" };
            problem.message += &format!(" (in {}{others})", quoted(first.id.label()));
        }
        problem
    };
    sufferers.into_iter().map(named).collect()
}

/// A misspelt name would leave a stack without its rule or its policy. Only `removed` is for names
/// that are gone.
fn check_rules(config: &Config, slots: &Slots<'_>, problems: &mut Problems) {
    if config.rules.is_empty() && config.policies.scopes().next().is_none() {
        return;
    }
    let instances = slots.all.keys().map(|id| id.stack());
    let names: BTreeSet<&str> = instances.chain(config.stacks.keys().map(String::as_str)).collect();
    let mut suggestions = 0..SUGGESTIONS;
    let mut check = |what: &str, patterns: &[Pattern], node: &Node, problems: &mut Problems| {
        let items = node.get("stacks").and_then(|stacks| stacks.items().ok());
        for (pattern, item) in patterns.iter().zip(items.unwrap_or_default()) {
            let text = pattern.as_str();
            let of_empty_entry = |entry: &String| text.starts_with(&format!("{entry}/"));
            let matched =
                names.contains(text) || names.iter().any(|name| pattern.matches_stack(name));
            if slots.complete && !matched && !slots.empty_for_each.iter().any(of_empty_entry) {
                let warning = item
                    .location
                    .warning(format!("this {what} matches no stack: {}", quoted(text)));
                let candidates = suggestions.next().map(|_| names.iter().copied());
                problems.add(warning.suggesting(text, candidates.into_iter().flatten()));
            }
        }
    };
    for written in config.rules.iter() {
        if written.rule.settings.iter().any(|setting| matches!(setting, Setting::Removed(_))) {
            continue;
        }
        if let Some(node) = written.node.get("targets") {
            config.targets.choose(&written.rule.targets, node, problems);
        }
        check("rule", &written.rule.stacks, &written.node, problems);
    }
    for (patterns, node) in config.policies.scopes() {
        check("policy", patterns, node, problems);
    }
}

/// `None` if it, or an upstream, is not valid.
fn instance(links: Linked<'_>, results: &Results, rule_book: &RuleBook) -> Option<Instance> {
    let Slot { id, stack, target, .. } = links.slot;
    let inspected = results.get(id)?;
    let valid = inspected.result.as_ref().ok()?;
    let written = target.origin.as_ref().map_or(id.target(), |origin| &origin.entry);
    let files = inspected.usage.inputs.keys().cloned().map(Input::File);
    Some(Instance {
        id: id.clone(),
        identity: valid.identity.clone(),
        entry: stack.name.clone(),
        location: stack.location.clone(),
        source: valid.source.finish(|id| Some(&results.get(id)?.result.as_ref().ok()?.identity))?,
        inputs: files
            .chain([Input::Entry(stack.name.clone()), Input::Target(written.to_owned())])
            .collect(),
        spec: valid.spec.clone(),
        root_module: valid.inspection.root_module.clone(),
        files: inspected.usage.kept.clone(),
        references: valid.inspection.references.clone(),
        exposed: valid.inspection.exposed.clone(),
        reserved: valid.reserved.clone(),
        upstreams: links.upstreams.into_keys().cloned().collect(),
        imports_from: links.imports_from,
        wait_for: valid.wait_for.clone(),
        verify: valid.verify.clone(),
        wave: None,
        review_env: valid.review_env.clone(),
        rules: rule_book.rules_for(id, &target.labels),
        warnings: valid.inspection.warnings.clone(),
        behind: Vec::new(),
    })
}
