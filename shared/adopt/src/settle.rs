//! Sets aside the stacks that the resolver refuses, so that one does not keep all from a plan.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::ids::Identity;
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::tree::{File, Mode, Tree, blob_hash};
use stackhook_domain::workspace::{CONFIG_FILE, Resolver, Unresolved, Workspace};

use crate::draft::{Draft, Stack, gap};
use crate::repository::Repository;
use crate::write::{self, Layout};

/// Gives the errors that no single stack is to blame for.
pub(crate) fn settle(
    draft: &mut Draft,
    repository: &Repository<'_>,
    resolver: Resolver<'_>,
) -> Vec<Problem> {
    let mut judge = Judge { tree: repository.tree.clone(), repository, resolver };
    draft.files.iter().for_each(|(path, text)| judge.put(path, text));
    if judge.resolve(&write::config(draft)).is_ok() {
        return Vec::new();
    }
    let mut refusals = judge.refusals(draft);
    for stack in &mut draft.stacks {
        for problem in refusals.remove(&stack.name).unwrap_or_default() {
            stack.set_aside(problem);
        }
    }
    judge.resolve(&write::config(draft)).err().unwrap_or_default()
}

struct Judge<'a> {
    /// The repository as it will be.
    tree: Tree,
    repository: &'a Repository<'a>,
    resolver: Resolver<'a>,
}

impl Judge<'_> {
    fn put(&mut self, path: &str, text: &str) {
        let hash = blob_hash(text.as_bytes());
        self.resolver.cache.insert(hash.clone(), text.as_bytes().into());
        self.tree.insert(path, File { mode: Mode::Plain, hash });
    }

    fn resolve(&mut self, config: &str) -> Result<Workspace, Vec<Problem>> {
        self.put(CONFIG_FILE, config);
        loop {
            match self.resolver.resolve(&self.tree) {
                Ok(workspace) => return Ok(workspace),
                Err(Unresolved::Missing(blobs)) if self.repository.load(&blobs) => {}
                Err(Unresolved::Invalid(problems)) => {
                    return Err(problems.into_iter().filter(Problem::is_error).collect());
                }
                Err(_) => return Err(Vec::new()),
            }
        }
    }

    /// Tries each stack with only those that it needs, upstream ones first.
    fn refusals(&mut self, draft: &Draft) -> BTreeMap<String, Vec<Problem>> {
        let layout = Layout::of(draft);
        let active = || draft.stacks.iter().filter(|stack| stack.is_active());
        let by_name: BTreeMap<_, _> = active().map(|stack| (stack.name.as_str(), stack)).collect();
        let mut trials: Vec<_> = active().map(|stack| (stack, needs(stack, &by_name))).collect();
        trials.sort_by_key(|(_, needed)| needed.len());

        let mut refusals = BTreeMap::<String, Vec<Problem>>::new();
        let mut owners = BTreeMap::<Identity, &str>::new();
        for (stack, needed) in trials {
            let is_lost = |name: &&str| !by_name.contains_key(name) || refusals.contains_key(*name);
            let problems = if let Some(lost) = stack.upstreams().into_iter().find(is_lost) {
                let message = format!("it needs the stack {}, which is set aside", quoted(lost));
                vec![gap(&stack.origin, message, "Bring that one back first.")]
            } else {
                let stacks: Vec<_> =
                    needed.iter().filter_map(|it| by_name.get(it).copied()).collect();
                match self.resolve(&layout.trial(&stacks)) {
                    Ok(workspace) => Vec::from_iter(clash(stack, &workspace, &mut owners)),
                    Err(errors) => errors.into_iter().map(|it| relocated(it, stack)).collect(),
                }
            };
            if !problems.is_empty() {
                refusals.insert(stack.name.clone(), problems);
            }
        }
        refusals
    }
}

/// The names of `stack` and of all that it comes after.
fn needs<'a>(stack: &'a Stack, by_name: &BTreeMap<&'a str, &'a Stack>) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    let mut pending = vec![stack.name.as_str()];
    while let Some(name) = pending.pop() {
        if names.insert(name) {
            pending.extend(by_name.get(name).into_iter().flat_map(|stack| stack.upstreams()));
        }
    }
    names
}

/// Refuses a stack that is an earlier one by another name.
fn clash<'a>(
    stack: &'a Stack,
    workspace: &Workspace,
    owners: &mut BTreeMap<Identity, &'a str>,
) -> Option<Problem> {
    let instance = workspace.instances().iter().find(|instance| instance.entry == stack.name)?;
    let owner = *owners.entry(instance.identity.clone()).or_insert(&stack.name);
    let (other, name) = (quoted(owner), quoted(instance.identity.name()));
    let message = format!("the stack {other} is {name} too, in the same account and region");
    let help = "If they are two, give each one's target its `account` or `region`.";
    (owner != stack.name).then(|| gap(&stack.origin, message, help))
}

/// A line of a trial means nothing to the user.
fn relocated(problem: Problem, stack: &Stack) -> Problem {
    if &*problem.file != CONFIG_FILE {
        return problem;
    }
    Problem { help: problem.help, ..stack.origin.error(problem.message) }
}
