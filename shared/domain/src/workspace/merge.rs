//! A request as it would merge: each input comes from the side that changed it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use super::{CONFIG_FILE, Input, Resolver, Unresolved, Workspace};
use crate::config::{self, fingerprint};
use crate::digest::{Digest, Hasher};
use crate::fleet::Fleet;
use crate::model::{Checked, FileRef, Files, path};
use crate::problem::{Location, Problem, Problems, listed};
use crate::rules::RuleBook;
use crate::tree::{Entry, File, Tree};
use crate::yaml::{Node, Pair, Value};

/// One thing at the merge base, at the request's head, and at the tip of the base branch.
#[derive(Clone, Copy)]
struct Sides<T> {
    base: T,
    head: T,
    tip: T,
}

impl<T> Sides<T> {
    fn map<U>(self, mut change: impl FnMut(T) -> U) -> Sides<U> {
        Sides { base: change(self.base), head: change(self.head), tip: change(self.tip) }
    }

    /// The merged value, unless both sides changed it in different ways.
    fn merged_by(self, same: impl Fn(&T, &T) -> bool) -> Option<T> {
        if same(&self.base, &self.tip) || same(&self.head, &self.tip) {
            Some(self.head)
        } else {
            same(&self.base, &self.head).then_some(self.tip)
        }
    }
}

impl<T> Sides<Option<T>> {
    /// What stands in for a conflict: the head's, or the tip's if the head removed it. That way
    /// there is an instance to say "behind", and merged work is never shown as removed.
    fn survivor(self) -> Option<T> {
        self.head.or(self.tip)
    }
}

impl Resolver<'_> {
    /// The workspace of a request as it would merge. `base` is the merge base, and `tip` the
    /// newest commit of the base branch.
    ///
    /// An instance that reads something which both sides changed has [`behind`] set.
    ///
    /// [`behind`]: super::Instance::behind
    pub fn as_merged(&self, base: &Tree, head: &Tree, tip: &Tree) -> Result<Workspace, Unresolved> {
        self.as_merged_in([base, head, tip], &Fleet::default())
    }

    /// The same, with what is known of the `fleet`.
    pub fn as_merged_in(
        &self,
        [base, head, tip]: [&Tree; 3],
        fleet: &Fleet,
    ) -> Result<Workspace, Unresolved> {
        let trees = Sides { base, head, tip };
        let mut merge =
            Merge { trees, conflicts: BTreeSet::new(), unmerged: BTreeSet::new(), tip_rules: None };
        let tree = merge.folders("", trees);
        match self.resolve_with(&tree, None, fleet, &mut |file, files| merge.document(file, files))
        {
            Ok(mut workspace) => {
                merge.mark_behind(&mut workspace);
                Ok(workspace)
            }
            Err(Unresolved::Invalid(mut problems)) if tip.entries != base.entries => {
                if let Some(cause) = self.blame(&merge, fleet, &problems)? {
                    problems.insert(0, cause);
                }
                Err(Unresolved::Invalid(problems))
            }
            Err(other) => Err(other),
        }
    }

    /// Says so if the request's own changes are not, or may not be, what is wrong.
    fn blame(
        &self,
        merge: &Merge<'_>,
        fleet: &Fleet,
        problems: &[Problem],
    ) -> Result<Option<Problem>, Unresolved> {
        let problems_of = |tree| match self.resolve_in(tree, fleet) {
            Ok(_) | Err(Unresolved::NoConfig) => Ok(Vec::new()),
            Err(Unresolved::Invalid(problems)) => Ok(problems),
            Err(missing) => Err(missing),
        };
        let at = Location::start_of(CONFIG_FILE, "");
        let update = "Update the branch, then fix what is left.";
        if problems_of(merge.trees.head)?.is_empty() {
            let on_tip = problems_of(merge.trees.tip)?;
            let mut errors = problems.iter().filter(|problem| problem.is_error());
            return Ok(Some(
                match errors.all(|ours| on_tip.iter().any(|theirs| theirs.message == ours.message))
                {
                    true => at
                        .error("this branch is valid, but the base branch is not")
                        .with_help("Fix the base branch first."),
                    false => at
                        .error(
                            "this branch is behind: it is valid alone, but not as it would merge",
                        )
                        .with_help(update),
                },
            ));
        }
        let involved = |input: &&Input| match input {
            Input::File(path) => problems.iter().any(|problem| *problem.file == **path),
            Input::Entry(_) | Input::Target(_) => true,
        };
        let names: Vec<_> = merge.conflicts.iter().filter(involved).map(Input::to_string).collect();
        let shown = listed(names.iter().map(String::as_str));
        let message = format!("this branch is behind: the base branch has also changed {shown}");
        Ok((!names.is_empty()).then(|| at.error(message).with_help(update)))
    }
}

struct Merge<'a> {
    trees: Sides<&'a Tree>,
    /// What both sides changed, in different ways.
    conflicts: BTreeSet<Input>,
    /// The config files among those that could not be merged entry by entry.
    unmerged: BTreeSet<String>,
    /// The tip's rules, if both sides changed them.
    tip_rules: Option<RuleBook>,
}

impl Merge<'_> {
    fn folders(&mut self, folder: &str, trees: Sides<&Tree>) -> Tree {
        let names: BTreeSet<&String> =
            trees.head.entries.keys().chain(trees.tip.entries.keys()).collect();
        let member = |name: &String| {
            let merged = self.entry(folder, name, trees.map(|tree| tree.entries.get(name)))?;
            Some((name.clone(), merged))
        };
        Tree { hash: None, entries: names.into_iter().filter_map(member).collect() }
    }

    fn entry(&mut self, folder: &str, name: &str, entries: Sides<Option<&Entry>>) -> Option<Entry> {
        if let Some(merged) = entries.merged_by(|a, b| surely_same(*a, *b)) {
            return merged.cloned();
        }
        // A name may be a file on one side and a folder on another, so each kind merges apart.
        let (path, empty) = (path::child(folder, name), Tree::default());
        let trees = entries.map(|entry| match entry {
            Some(Entry::Folder(tree)) => &**tree,
            _ => &empty,
        });
        let tree = self.folders(&path, trees);
        let files = entries.map(as_file);
        let file = files
            .merged_by(|a, b| a == b)
            .map(Option::<&File>::cloned)
            .or_else(|| mode_and_content(files).map(Some));
        let file = file.unwrap_or_else(|| {
            self.conflicts.insert(Input::File(path.clone()));
            files.survivor().cloned()
        });
        if tree.entries.is_empty() {
            return file.map(Entry::File);
        }
        if file.is_some() {
            let below = tree.files().into_iter().map(|(name, _)| path::child(&path, &name));
            self.conflicts.extend(below.chain([path.clone()]).map(Input::File));
            if files.head.is_some() {
                return file.map(Entry::File);
            }
        }
        Some(Entry::Folder(Arc::new(tree)))
    }

    /// A config file that both sides changed, merged entry by entry.
    fn document(
        &mut self,
        file: &FileRef,
        files: &mut Files<'_>,
    ) -> Checked<Option<(Node, Digest)>> {
        let input = Input::File(file.path.clone());
        if !self.conflicts.contains(&input) {
            return Ok(None);
        }
        let versions = self.trees.map(|tree| as_file(tree.get(&file.path)));
        let at = Location::start_of(&file.path, "");
        let parsed = versions.map(|version| {
            version.map(|version| {
                files.yaml(&FileRef { path: file.path.clone(), file: version.clone() }, &at)
            })
        });
        let (base, head, tip) = match (parsed.base.transpose(), parsed.head, parsed.tip) {
            (Ok(base), Some(Ok(head)), Some(Ok(tip)))
                if head.as_map().and(tip.as_map()).is_some() =>
            {
                (base, head, tip)
            }
            _ => {
                self.unmerged.insert(file.path.clone());
                return Ok(None);
            }
        };
        self.conflicts.remove(&input);
        let merged = self.map(
            Sides { base: base.as_deref(), head: Some(&head), tip: Some(&tip) },
            Self::section,
        );
        let hashes = versions.map(|version| version.map_or("", |version| version.hash.as_str()));
        let origin = Hasher::new("merged")
            .field(&file.path)
            .field(hashes.base)
            .field(hashes.head)
            .field(hashes.tip);
        Ok(merged.map(|node| (node, origin.finish())))
    }

    /// Merges maps key by key. `conflict` decides where both sides changed one.
    fn map(
        &mut self,
        maps: Sides<Option<&Node>>,
        conflict: impl Fn(&mut Self, &str, Sides<Option<&Node>>) -> Option<Node>,
    ) -> Option<Node> {
        let by_key = maps.map(|map| {
            let pairs = map.and_then(Node::as_map).unwrap_or_default();
            pairs.iter().map(|pair| (&*pair.key, pair)).collect::<BTreeMap<_, _>>()
        });
        let by_key = Sides { base: &by_key.base, head: &by_key.head, tip: &by_key.tip };
        let keys: BTreeSet<&str> = by_key.head.keys().chain(by_key.tip.keys()).copied().collect();
        let member = |key: &str| {
            let pairs = by_key.map(|pairs| pairs.get(key).copied());
            let meanings = pairs.map(|pair| (pair, pair.map(|pair| fingerprint::of(&pair.value))));
            if let Some((merged, _)) = meanings.merged_by(|a, b| a.1 == b.1) {
                return merged.cloned();
            }
            let value = conflict(self, key, pairs.map(|pair| pair.map(|pair| &pair.value)))?;
            Some(Pair { value, ..pairs.survivor()?.clone() })
        };
        let value = Value::Map(keys.into_iter().filter_map(member).collect());
        Some(Node { value, ..maps.survivor()?.clone() })
    }

    /// A top-level key that both sides changed.
    fn section(&mut self, key: &str, values: Sides<Option<&Node>>) -> Option<Node> {
        let as_input: fn(String) -> Input = match key {
            "stacks" => Input::Entry,
            "targets" => Input::Target,
            "policies" => |name| Input::Entry(format!("{}{name}", crate::policy::POLICY_STACK)),
            "include" => return includes(values),
            "rules" => {
                let rules = config::rules::read(values.tip, &mut Problems::default());
                self.tip_rules = Some(config::rules::book(&rules));
                return values.head.cloned();
            }
            _ => return values.head.cloned(),
        };
        // A side that is no map is broken. Read as empty, it would remove every stack.
        if let Some(broken) =
            [values.head, values.tip].into_iter().flatten().find(|side| side.as_map().is_none())
        {
            return Some(broken.clone());
        }
        self.map(values, |merge, name, values| {
            merge.conflicts.insert(as_input(name.nfc().collect()));
            values.survivor().cloned()
        })
    }

    fn mark_behind(&self, workspace: &mut Workspace) {
        let root = || Input::File(CONFIG_FILE.to_owned());
        for instance in &mut workspace.instances {
            let mut behind: BTreeSet<_> =
                instance.inputs.intersection(&self.conflicts).cloned().collect();
            let own = [CONFIG_FILE, instance.location.file()].into_iter();
            behind.extend(
                own.filter(|path| self.unmerged.contains(*path))
                    .map(|path| Input::File(path.to_owned())),
            );
            if let (Some(rules), Some(target)) =
                (&self.tip_rules, workspace.targets.get(instance.id.target()))
                && rules.rules_for(&instance.id, &target.labels) != instance.rules
            {
                behind.insert(root());
            }
            instance.behind = behind.into_iter().collect();
        }
    }
}

/// May say no to equal folders that have no hash; they are then compared member by member.
fn surely_same(a: Option<&Entry>, b: Option<&Entry>) -> bool {
    match (a, b) {
        (Some(Entry::Folder(a)), Some(Entry::Folder(b))) => {
            Arc::ptr_eq(a, b) || (a.hash.is_some() && a.hash == b.hash)
        }
        _ => a == b,
    }
}

fn as_file(entry: Option<&Entry>) -> Option<&File> {
    if let Some(Entry::File(file)) = entry { Some(file) } else { None }
}

/// One side may set the run bit while the other edits.
fn mode_and_content(files: Sides<Option<&File>>) -> Option<File> {
    let files = Sides { base: files.base?, head: files.head?, tip: files.tip? };
    let mode = files.map(|file| file.mode).merged_by(|a, b| a == b)?;
    let hash = files.map(|file| &file.hash).merged_by(|a, b| a == b)?;
    Some(File { mode, hash: hash.clone() })
}

/// Each pattern comes and goes by itself.
fn includes(lists: Sides<Option<&Node>>) -> Option<Node> {
    let items = lists.map(|list| list.map_or(Ok(&[][..]), Node::items));
    let (Ok(head), Ok(tip)) = (items.head, items.tip) else {
        return [lists.head, lists.tip]
            .into_iter()
            .flatten()
            .find(|list| list.items().is_err())
            .cloned();
    };
    let sets = Sides { base: items.base.unwrap_or_default(), head, tip };
    let sets = sets.map(|items| items.iter().map(Node::as_str).collect::<BTreeSet<_>>());
    let stays = |item: &&Node| {
        let text = item.as_str();
        !sets.base.contains(&text) || (sets.head.contains(&text) && sets.tip.contains(&text))
    };
    let only_on_tip = tip.iter().filter(|item| !sets.head.contains(&item.as_str()));
    let value = Value::List(head.iter().chain(only_on_tip).filter(stays).cloned().collect());
    Some(Node { value, ..lists.survivor()?.clone() })
}
