//! The policies on clusters, with files in place of a cluster.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize as _;
use serde_json::Value as Json;
use stackhook_domain::expr::Expr;
use stackhook_domain::policy::POLICY_STACK;
use stackhook_domain::workspace::{Instance, Workspace};
use stackhook_kubernetes::policy::{self, Mode, Rule};
use stackhook_kubernetes::spec::{Source, Spec};
use stackhook_kubernetes::{KEY, Lookup, UNKNOWN, document};
use stackhook_order::Document as _;

use super::Outcome;
use crate::worktree::WorkTree;

/// A policy, as it is on some of its targets. References can make it differ between them.
pub(super) struct Version<'a> {
    instance: &'a Instance,
    spec: Spec,
    targets: Vec<&'a str>,
}

/// The versions of each policy, by its name. A stack with `policy` counts as one.
pub(super) fn policies(workspace: &Workspace) -> BTreeMap<&str, Vec<Version<'_>>> {
    let mut policies = BTreeMap::<_, Vec<Version<'_>>>::new();
    for instance in workspace.instances().iter().filter(|it| it.identity.engine() == KEY) {
        let stored = stackhook_order::Spec::decode(&instance.spec).ok();
        let spec = stored.and_then(|stored| Spec::deserialize(&stored.own).ok());
        let Some(spec) = spec.filter(|it| matches!(it.source, Source::Policy { .. })) else {
            continue;
        };
        let (stack, target) = (instance.id.stack(), instance.id.target());
        let versions =
            policies.entry(stack.strip_prefix(POLICY_STACK).unwrap_or(stack)).or_default();
        match versions.iter_mut().find(|it| it.spec == spec) {
            Some(same) => same.targets.push(target),
            None => versions.push(Version { instance, spec, targets: vec![target] }),
        }
    }
    policies
}

/// The Kubernetes objects in `files`. Templates and plans have none.
pub(super) fn objects(files: &[PathBuf]) -> Result<Vec<Json>> {
    let mut objects = Vec::new();
    for file in files {
        let bytes = super::read(file)?;
        // Another engine's file may have tags that a manifest must not.
        if String::from_utf8_lossy(&bytes).replace('\0', "").contains("apiVersion") {
            objects.extend(documents(file, &bytes)?.into_iter().flat_map(unpacked));
        }
    }
    objects.retain(|it| it.has("apiVersion") && it.has("kind"));
    Ok(objects)
}

fn documents(file: &Path, bytes: &[u8]) -> Result<Vec<Json>> {
    let documents = document::read(&file.to_string_lossy(), bytes, None, &ToString::to_string);
    documents.map_err(|problem| crate::offline::refuse(&[problem]))
}

/// The items of a list, as `kubectl get -o yaml` prints it; or the object itself.
fn unpacked(document: Json) -> Vec<Json> {
    match document.text("kind").ends_with("List") && document.has("items") {
        true => document.items("items").to_vec(),
        false => vec![document],
    }
}

/// That it can be read, which resolving has shown, and what it makes of any `objects`.
pub(super) fn outcomes<'a>(
    name: &'a str,
    versions: &[Version<'_>],
    objects: &[Json],
    work_tree: &WorkTree,
) -> Result<Vec<Outcome<'a>>> {
    let outcome = |subject, passed, messages| Outcome { policy: name, subject, passed, messages };
    let mut outcomes = vec![outcome("compiles".to_owned(), true, Vec::new())];
    for version in versions.iter().filter(|_| !objects.is_empty()) {
        let (mut passed, mut messages) = (true, Vec::new());
        for rule in version.rules(work_tree)? {
            if rule.definition.to_string().contains(UNKNOWN) {
                let key = rule.key().to_string().replace(UNKNOWN, "…");
                messages.push(format!("{key} is unchecked: it needs a value from outside Git."));
                continue;
            }
            let violations = rule.judge_offline(objects);
            passed &= violations.is_empty() || rule.mode == Mode::Inform;
            messages.extend(violations.iter().map(ToString::to_string));
        }
        let subject = match versions {
            [_] => "the objects".to_owned(),
            _ => format!("the objects, as on {}", version.targets.join(", ")),
        };
        outcomes.push(outcome(subject, passed, messages));
    }
    Ok(outcomes)
}

impl Version<'_> {
    fn rules(&self, work_tree: &WorkTree) -> Result<Vec<Rule>> {
        let Source::Policy { files, mode } = &self.spec.source else { return Ok(Vec::new()) };
        let render = |text: &Expr| text.render(|_| Ok::<_, ()>(UNKNOWN)).unwrap_or_default();
        let mut rules = Vec::new();
        for path in files {
            let real = self.spec.links.get(path).unwrap_or(path);
            let file = self.instance.files.get(real).with_context(|| format!("{path} is gone"))?;
            for bytes in work_tree.read(&[(real.clone(), file.hash.clone())])? {
                let filled = self.spec.substitutions.get(path);
                let documents = document::read(path, &bytes, filled, &render);
                for document in documents.map_err(|problem| anyhow!("{problem}"))? {
                    let read = policy::rules(&document, *mode);
                    rules.extend(read.map_err(|flaw| anyhow!("{path}: {}", flaw.cause))?);
                }
            }
        }
        Ok(rules)
    }
}
