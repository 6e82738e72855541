//! Has each instance read by its engine, or recalls the result if nothing that it used changed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use super::expand::{Scope, Trail, Use};
use super::slots::{Slot, Slots};
use super::source::{Ingredients, Unfinished};
use super::{PackedSpec, Recipe, Resolver, ReviewEnv, Verify, WaitFor, aftermath};
use crate::config::targets::{self, Targets};
use crate::config::{rollout, site};
use crate::digest::Digest;
use crate::expr::Expr;
use crate::fleet::Probe;
use crate::ids::{Identity, InstanceId};
use crate::model::glob::{Glob, Hidden};
use crate::model::{Checked, Entry, Expander, Files, Found, Inspection, Model, Site, Usage};
use crate::problem::{Location, Problem, Problems, quoted};
use crate::reference::Reference;
use crate::tree::Tree;
use crate::yaml::{Node, Pair, Value};

/// Looking for the nearest name is slow among thousands, and nobody reads that many errors. So
/// after this many failed instances of one entry, or in all, the rest are not inspected.
const FAILURES_PER_ENTRY: usize = 25;
const FAILURES_IN_ALL: usize = 200;

/// About how much memory a remembered instance takes, and each path that it used.
const INSTANCE_BYTES: usize = 6000;
const PATH_BYTES: usize = 250;

/// What an engine made of a valid instance.
pub(super) struct Valid {
    pub(super) identity: Identity,
    pub(super) name_key: &'static str,
    /// Without its spec.
    pub(super) inspection: Inspection,
    pub(super) spec: PackedSpec,
    /// The secrets that only `apply_env` names.
    pub(super) reserved: BTreeSet<Reference>,
    pub(super) wait_for: Option<WaitFor>,
    pub(super) verify: Option<Verify>,
    /// For each wave of its `rollout`, what is watched if it is in that one.
    pub(super) watches: Vec<Option<Verify>>,
    pub(super) review_env: Option<ReviewEnv>,
    /// Measures its cluster, if its stack has `placement`.
    pub(super) probe: Option<Box<Probe>>,
    pub(super) source: Unfinished,
}

/// An instance, as far as it can be known without the others.
pub(super) struct Inspected {
    pub(super) result: Checked<Valid>,
    pub(super) uses: Vec<Use>,
    /// Each a name or a glob, with its target.
    pub(super) depends_on: Vec<(InstanceId, Location)>,
    pub(super) names: BTreeMap<InstanceId, Option<String>>,
    /// The placed instances that it needs wherever they are.
    pub(super) anywhere: BTreeSet<InstanceId>,
    pub(super) usage: Usage,
}

impl Inspected {
    /// The instances that it names, in references and in `depends_on`.
    pub(super) fn named(&self) -> impl Iterator<Item = &InstanceId> {
        self.uses.iter().map(|used| &used.instance).chain(self.depends_on.iter().map(|(id, _)| id))
    }
}

/// The instances that were inspected, by name.
pub(super) type Results = BTreeMap<InstanceId, Arc<Inspected>>;

pub(super) struct Inspector<'a> {
    pub(super) resolver: &'a Resolver<'a>,
    pub(super) tree: &'a Tree,
    pub(super) targets: &'a Targets,
    pub(super) slots: &'a Slots<'a>,
}

impl Inspector<'_> {
    /// Inspects every slot. One that needs another's physical name is repeated once that is known.
    pub(super) fn all(&self) -> Results {
        let (home, slots) = (self.resolver.home, self.slots);
        let (targets, soles) = (self.targets.fingerprint, slots.fingerprint_of_soles());
        let context = Digest::of(format!("{targets}/{soles}/{}/{}", home.account, home.region));
        let context = context.to_string();
        let mut results = Results::new();
        let mut queue: VecDeque<&Slot<'_>> = slots.all.values().collect();
        let mut waiting = BTreeMap::<InstanceId, Vec<&Slot<'_>>>::new();
        let mut failures = BTreeMap::<&str, usize>::new();
        let mut failures_in_all = 0;
        while let Some(slot) = queue.pop_front().filter(|_| failures_in_all < FAILURES_IN_ALL) {
            if failures.get(slot.stack.name.as_str()) >= Some(&FAILURES_PER_ENTRY) {
                continue;
            }
            let name_of = |id: &InstanceId| {
                Some(results.get(id)?.result.as_ref().ok()?.inspection.name.clone())
            };
            let inspected = self.recall_or_inspect(slot, &context, &name_of);
            let awaited = inspected.names.iter().find(|(_, name)| name.is_none());
            match (&inspected.result, awaited) {
                (Ok(_), _) => queue.extend(waiting.remove(&slot.id).unwrap_or_default()),
                (Err(problems), _) if !problems.is_empty() => {
                    *failures.entry(&slot.stack.name).or_default() += 1;
                    failures_in_all += 1;
                }
                (Err(_), Some((other, _))) => waiting.entry(other.clone()).or_default().push(slot),
                (Err(_), None) => {}
            }
            results.insert(slot.id.clone(), inspected);
        }
        results
    }

    fn recall_or_inspect(
        &self,
        slot: &Slot<'_>,
        context: &str,
        name_of: &dyn Fn(&InstanceId) -> Option<String>,
    ) -> Arc<Inspected> {
        let each = slot.each.as_ref().map_or("", |each| &each.path);
        let Slot { id, stack, review, .. } = slot;
        let key = format!("{context}/{}/{review:?}/{}\0{id}\0{each}", stack.origin, stack.name);
        let still_holds = |known: &Arc<Inspected>| {
            known.usage.holds_in(self.tree)
                && known.names.iter().all(|(id, name)| name_of(id) == *name)
        };
        self.resolver.cache.recall(&key).filter(still_holds).unwrap_or_else(|| {
            let inspected = Arc::new(self.inspect(slot, name_of));
            if inspected.result.is_ok() && inspected.usage.missing.is_empty() {
                let bytes = INSTANCE_BYTES + PATH_BYTES * inspected.usage.paths();
                self.resolver.cache.remember(key, inspected.clone(), bytes);
            }
            inspected
        })
    }

    fn inspect(
        &self,
        slot: &Slot<'_>,
        name_of: &dyn Fn(&InstanceId) -> Option<String>,
    ) -> Inspected {
        let home = self.resolver.home;
        let trail = RefCell::default();
        let mut files = Files::new(self.tree, self.resolver.cache);
        let mut problems = Problems::default();
        let on_target = Scope {
            slot,
            slots: self.slots,
            targets: self.targets,
            account: slot.target.account.as_deref().unwrap_or(&home.account),
            region: slot.target.region.as_deref().unwrap_or(&home.region),
            name_of,
            trail: &trail,
        };
        let region =
            read_key(&on_target, "region", &mut files, |node, _| Ok(targets::region(node)?));
        let region = problems.take(region).flatten();
        let scope = Scope { region: region.as_deref().unwrap_or(on_target.region), ..on_target };

        let depends_on = read_key(&scope, "depends_on", &mut files, |node, _| {
            let named =
                |item: &Node<Expr>| Ok((scope.instance(item.text()?), item.location.clone()));
            node.items()?.iter().map(named).collect()
        });
        let depends_on = problems.take(depends_on).flatten().unwrap_or_default();
        let wait_for = read_key(&scope, "wait_for", &mut files, |node, _| WaitFor::read(node));
        let wait_for = problems.take(wait_for).flatten();
        let before_watch = mem::take(&mut files.usage.inputs);
        let watched = read_key(&scope, "watch", &mut files, |node, files| {
            watch(node, slot.stack.folder(), files)
        });
        let warnings = problems.take(watched).flatten().unwrap_or_default();

        let build = read_key(&scope, "build", &mut files, |node, files| {
            let (inputs, network) = (files.usage.inputs.keys(), slot.target.network.clone());
            let recipe =
                Recipe::read(node, slot.stack.folder(), inputs.cloned().collect(), network);
            Ok((node.clone(), recipe?))
        });
        files.usage.inputs.extend(before_watch);

        let valid = build.and_then(|build| self.engine(&scope, build, &mut files));
        let result = match problems.take(valid) {
            Some(mut valid) => {
                valid.wait_for = wait_for;
                valid.inspection.warnings.extend(warnings);
                problems.take(valid.read_aftermath(&scope, &mut files));
                problems.or(valid)
            }
            None => Err(problems.list),
        };
        let Trail { mut uses, names, anywhere, .. } = trail.take();
        uses.shrink_to_fit();
        files.usage.shrink();
        Inspected { result, uses, depends_on, names, anywhere, usage: files.usage }
    }

    fn engine(
        &self,
        scope: &Scope<'_>,
        build: Option<(Node<Expr>, Recipe)>,
        files: &mut Files<'_>,
    ) -> Checked<Valid> {
        let Slot { id, stack, review, .. } = scope.slot;
        let model = self.resolver.models.iter().find(|model| Some(model.key()) == stack.engine);
        let model = model.ok_or_else(Vec::new)?;
        let block = scope.expand(stack.node.get(model.key()).ok_or_else(Vec::new)?, files)?;

        // The block counts in the digest as expanded; what follows is looked up by its files.
        scope.trail.borrow_mut().values.clear();
        let uses_before = scope.trail.borrow().uses.len();
        let Scope { account, region, .. } = *scope;
        let (folder, suffix) = (stack.folder(), review.map(|number| format!("-r{number}")));
        let suffix = suffix.as_deref().unwrap_or_default();
        let site = &if model.runs_as_job() { read_site(scope, files)? } else { Site::default() };
        let entry =
            Entry { block: &block, id, account, region, suffix, site, folder, expander: scope };
        let probe = scope.slot.placement().map(|_| probe(&**model, &entry)).transpose()?;
        let (mut inspection, block) = match build {
            None => (model.inspect(&entry, files)?, block),
            Some((node, recipe)) => {
                let inspection = recipe.rehearse(&**model, &entry, &node.location, files)?;
                (inspection, with_build(&block, node))
            }
        };
        let mut reserved = BTreeSet::new();
        if model.runs_as_job() {
            let unexposed = inspection.references.difference(&inspection.exposed);
            let own = unexposed.filter(|it| !site.references().any(|cluster| cluster == *it));
            reserved.extend(own.filter(|it| it.is_secret()).cloned());
        }
        inspection.references.extend(site.references().cloned());
        // Without it, the copy would be the stack itself.
        if !suffix.is_empty() && !inspection.name.contains(suffix) {
            let message = format!("{} cannot have review environments", quoted(&stack.name));
            let help = "Its physical name cannot be changed. Take out `review_env`.";
            return Err(stack.location.error(message).with_help(help).into());
        }

        let mut trail = scope.trail.borrow_mut();
        let in_files = trail.uses.iter().skip(uses_before).filter(|used| used.output.is_some());
        let upstreams: BTreeSet<_> = in_files.map(|used| used.instance.clone()).collect();
        let identity = Identity::of(account, region, model.key(), &inspection.name);
        let source = Unfinished::of(Ingredients {
            identity: &identity,
            block: &block,
            files: &files.usage.inputs,
            values: &mem::take(&mut trail.values),
            upstreams,
        });
        Ok(Valid {
            identity,
            name_key: model.name_key(),
            spec: PackedSpec::of(&inspection.spec.take()),
            inspection,
            reserved,
            wait_for: None,
            verify: None,
            watches: Vec::new(),
            review_env: None,
            probe,
            source,
        })
    }
}

impl Valid {
    fn read_aftermath(&mut self, scope: &Scope<'_>, files: &mut Files<'_>) -> Checked<()> {
        let own = &self.inspection;
        if scope.slot.review.is_some() {
            self.review_env = aftermath::read(scope, own, "review_env", files, ReviewEnv::read)?;
        } else {
            self.verify = aftermath::read(scope, own, "verify", files, Verify::read)?;
            let watches = |node: &Node<Expr>| rollout::watches(node, &scope.slot.id);
            self.watches =
                aftermath::read(scope, own, "rollout", files, watches)?.unwrap_or_default();
        }
        let url = self.review_env.iter().flat_map(|review| &review.url);
        let used =
            self.verify.iter().flat_map(Verify::references).chain(url.flat_map(Expr::references));
        let is_own = |reference: &&Reference| matches!(reference, Reference::Output { instance, .. } if *instance == scope.slot.id);
        self.inspection.references.extend(used.filter(|reference| !is_own(reference)).cloned());
        Ok(())
    }
}

fn probe(model: &dyn Model, entry: &Entry<'_>) -> Checked<Box<Probe>> {
    let Some(gauge) = model.gauge(entry) else {
        let problem =
            entry.block.error(format!("a `{}` stack cannot have `placement`", model.key()));
        return Err(problem
            .with_help("Only `kubernetes` and `ecs` have clusters to compare.")
            .into());
    };
    let Inspection { spec, references, .. } = gauge?;
    let name = Digest::of(spec.to_string()).to_string();
    let identity = Identity::of(entry.account, entry.region, model.key(), &name);
    Ok(Box::new(Probe { identity, spec, references }))
}

/// The block as it counts in the digest. No engine has a key with a space.
fn with_build(block: &Node<Expr>, build: Node<Expr>) -> Node<Expr> {
    let build = Pair { key: "stack build".into(), location: build.location.clone(), value: build };
    let pairs = block.as_map().unwrap_or_default().iter().cloned().chain([build]);
    Node { value: Value::Map(pairs.collect()), ..block.clone() }
}

/// The target's `network` and `cluster`, which count in the digest like a value that was looked up.
pub(super) fn read_site(scope: &Scope<'_>, files: &mut Files<'_>) -> Checked<Site> {
    let target = scope.slot.target;
    let written = target.site.clone().map(|site| ("target.site".to_owned(), site));
    scope.trail.borrow_mut().values.extend(written);
    let cluster = target.cluster.as_ref().map(|node| site::cluster(&scope.expand(node, files)?));
    Ok(Site { network: target.network.clone(), cluster: cluster.transpose()? })
}

/// What `read` makes of one key of the entry, expanded; `None` if the key is absent.
fn read_key<T>(
    scope: &Scope<'_>,
    key: &str,
    files: &mut Files<'_>,
    read: impl FnOnce(&Node<Expr>, &mut Files<'_>) -> Checked<T>,
) -> Checked<Option<T>> {
    let node = scope.slot.stack.node.get(key);
    node.map(|node| read(&scope.expand(node, files)?, files)).transpose()
}

/// Makes the matching files count in the digest. Gives a warning for each glob that matches none.
fn watch(node: &Node<Expr>, folder: &str, files: &mut Files<'_>) -> Checked<Vec<Problem>> {
    let mut problems = Problems::default();
    let mut warnings = Vec::new();
    for item in node.items()? {
        if problems.take(watch_one(item, folder, files)) == Some(false) {
            let message = format!("`watch` matches nothing: {}", quoted(item.text()?));
            warnings.push(item.location.warning(message));
        }
    }
    problems.or(warnings)
}

fn watch_one(item: &Node<Expr>, folder: &str, files: &mut Files<'_>) -> Checked<bool> {
    let (text, at) = (item.text()?, &item.location);
    // A folder counts with all that is below it, so there is no need to match that again.
    let shallow = text.strip_suffix("**").filter(|rest| rest.is_empty() || rest.ends_with('/'));
    let glob = Glob::new(folder, &shallow.map_or(text.to_owned(), |rest| format!("{rest}*")), at)?;
    let matches = glob.search(files, Hidden::Match, at)?;
    if matches.is_empty() && glob.is_literal() {
        files.find(folder, text, at)?;
    }
    let mut problems = Problems::default();
    for found in &matches {
        if let Some(Found::Folder(folder)) = problems.take(files.find("", &found.path, at)) {
            problems.take(files.list(&folder, at));
        }
    }
    problems.or(!matches.is_empty())
}
