//! Commits, their ancestry, and merges.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::Git;

pub struct Commit {
    pub sha: String,
    pub tree: String,
    pub parents: Vec<String>,
    pub author: Signature,
    pub committer: Signature,
    pub message: String,
}

impl Commit {
    pub fn title(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Signature {
    pub name: String,
    pub email: String,
    pub at: Timestamp,
}

impl Signature {
    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.split_once('<')?;
        let (email, time) = rest.split_once("> ")?;
        let at = Timestamp::from_second(time.split(' ').next()?.parse().ok()?).ok()?;
        Some(Self { name: name.trim().into(), email: email.into(), at })
    }

    fn line(&self, role: &str) -> String {
        format!("{role} {} <{}> {} +0000\n", self.name, self.email, self.at.as_second())
    }
}

impl Git {
    /// The commit with this id, or that a tag with this id points at.
    pub fn commit(&self, id: &str) -> Option<Arc<Commit>> {
        if let Some(commit) = self.commits.borrow().get(id) {
            return Some(commit.clone());
        }
        let header = self.header(id)?;
        if !matches!(header.kind.as_str(), "commit" | "tag") {
            return None;
        }
        let bytes = self.read(id, &header.kind)?;
        let text = String::from_utf8_lossy(&bytes);
        let (fields, message) = text.split_once("\n\n")?;
        let all = |name| fields.lines().filter_map(move |line: &str| line.strip_prefix(name));
        if let Some(target) = all("object ").next() {
            return self.commit(target);
        }
        let commit = Arc::new(Commit {
            sha: header.sha,
            tree: all("tree ").next()?.into(),
            parents: all("parent ").map(Into::into).collect(),
            author: Signature::parse(all("author ").next()?)?,
            committer: Signature::parse(all("committer ").next()?)?,
            message: message.into(),
        });
        self.commits.borrow_mut().insert(commit.sha.clone(), commit.clone());
        Some(commit)
    }

    pub fn write_commit(
        &self,
        tree: &str,
        parents: &[&str],
        (author, committer): (&Signature, &Signature),
        message: &str,
    ) -> Result<Arc<Commit>> {
        let parents: String = parents.iter().map(|sha| format!("parent {sha}\n")).collect();
        let people = author.line("author") + &committer.line("committer");
        let text = format!("tree {tree}\n{parents}{people}\n{}\n", message.trim_end());
        self.commit(&self.write("commit", text.as_bytes())?).context("the new commit is malformed")
    }

    /// The commits in `head` and in none of `known`, parents first.
    pub fn range(&self, known: &[&str], head: &str) -> Vec<Arc<Commit>> {
        let mut seen = HashSet::new();
        for sha in known {
            self.walk(sha, &mut seen);
        }
        self.walk(head, &mut seen)
    }

    fn walk(&self, head: &str, seen: &mut HashSet<String>) -> Vec<Arc<Commit>> {
        let mut order = Vec::new();
        let mut stack: Vec<_> = self.commit(head).map(|head| (head, false)).into_iter().collect();
        while let Some((commit, entered)) = stack.pop() {
            if entered {
                order.push(commit);
            } else if seen.insert(commit.sha.clone()) {
                stack.push((commit.clone(), true));
                let parents = commit.parents.iter().rev().filter_map(|sha| self.commit(sha));
                stack.extend(parents.map(|parent| (parent, false)));
            }
        }
        order
    }

    pub fn contains(&self, head: &str, ancestor: &str) -> bool {
        self.range(&[head], ancestor).is_empty()
    }

    pub fn merge_base(&self, one: &str, other: &str) -> Option<Arc<Commit>> {
        let mut ancestors = HashSet::new();
        self.walk(one, &mut ancestors);
        self.range(&[], other).into_iter().rfind(|commit| ancestors.contains(&commit.sha))
    }

    /// The tree that merging two commits gives, or none if they conflict.
    pub fn merged_tree(&self, ours: &str, theirs: &str) -> Result<Option<String>> {
        if self.contains(theirs, ours) {
            return Ok(self.commit(theirs).map(|commit| commit.tree.clone()));
        }
        let key = format!("{ours} {theirs}");
        if let Some(tree) = self.merges.borrow().get(&key) {
            return Ok(tree.clone());
        }
        let arguments = ["merge-tree", "--write-tree", "--allow-unrelated-histories", ours, theirs];
        let output = self.command().args(arguments).output().context("starting git")?;
        let tree = match output.status.code() {
            Some(0) => Some(String::from_utf8(output.stdout)?.trim().to_owned()),
            Some(1) => None,
            _ => bail!("git 2.38 or later is needed: {}", String::from_utf8_lossy(&output.stderr)),
        };
        self.merges.borrow_mut().insert(key, tree.clone());
        Ok(tree)
    }

    /// Replays `head` on `onto`, always as new commits. Gives the last, or none on a conflict.
    pub fn rebase(&self, onto: &str, head: &str, committer: &Signature) -> Result<Option<String>> {
        let mut tip = self.commit(onto).context("no such commit")?;
        for commit in self.range(&[onto], head) {
            let [parent] = &commit.parents[..] else { continue };
            // A sibling with the tip's tree makes the commit's own parent the merge base.
            let sibling = self.write_commit(&tip.tree, &[parent], (committer, committer), "")?;
            let Some(tree) = self.merged_tree(&sibling.sha, &commit.sha)? else { return Ok(None) };
            let people = (&commit.author, committer);
            tip = self.write_commit(&tree, &[&tip.sha], people, &commit.message)?;
        }
        Ok(Some(tip.sha.clone()))
    }
}
