//! Which policies an operation is judged by, and who may waive them.
//!
//! The default branch publishes its policies in one item, so every run reads the same ones.

use serde::{Deserialize, Serialize};
use stackhook_domain::command::Waiver;
use stackhook_domain::digest::Hasher;
use stackhook_domain::ids::{InstanceId, Repo, Sha, Thread};
use stackhook_domain::policy::{Book, Modules};
use stackhook_domain::problem::{Problem, listed};
use stackhook_domain::report::answer::Refusal;
use stackhook_domain::workspace::Workspace;

use super::access::Access;
use super::context::Context;
use super::conversation::Instruction;
use crate::error::Result;
use crate::history::{self, Event, Kind, Trail};
use crate::names::RunId;
use crate::operation::{Charge, Order};
use crate::record::{Snapshot, Stowed, update};
use crate::{Platform, names};

/// Says why a policy's files do not compile, if they do not. It runs none of their rules.
pub(super) type Compiler = fn(&Modules) -> std::result::Result<(), String>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Published {
    book: Option<Stowed<Book>>,
    /// While the head is a commit that changed them: that commit, and the policies before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    former: Option<(Sha, Stowed<Book>)>,
}

/// The policies in force.
pub(crate) struct Law {
    pub book: Book,
    stowed: Stowed<Book>,
}

/// Makes those of `workspace`, the default branch's valid `head`, the policies in force.
pub(super) async fn publish(cx: &Context<'_>, head: &Sha, workspace: &Workspace) -> Result<()> {
    let book = match Book::of(workspace) {
        Some(book) => Some(Stowed::new(cx.platform, &book, |d| names::book(cx.repo(), d)).await?),
        None => None,
    };
    let change = |published: &mut Published| {
        published.former.take_if(|(commit, _)| commit != head);
        if published.book != book {
            let former = std::mem::replace(&mut published.book, book.clone());
            // Its targets can change under one head, which still answers to what that replaced.
            let former = former.map(|former| (head.clone(), former));
            published.former = published.former.take().or(former);
        }
    };
    update(cx.platform, &names::policies(cx.repo()), change).await
}

/// The policies that bind a run, the current ones first. A branch is bound by those that its head
/// replaced too, or one commit could take a policy out and break it.
pub(super) async fn binding(cx: &Context<'_>) -> Result<Vec<Law>> {
    let Published { book, former } =
        Snapshot::read(cx.platform, names::policies(cx.repo())).await?.value;
    let former = former.filter(|_| matches!(cx.run, RunId::Branch(..))).map(|(_, book)| book);
    let mut laws = Vec::new();
    for stowed in book.into_iter().chain(former) {
        laws.push(Law { book: stowed.load(cx.platform).await?, stowed });
    }
    Ok(laws)
}

/// What `order` is judged by. `own` is the workspace that it comes from.
pub(super) fn charge(laws: &[Law], order: &Order, own: Option<&Workspace>) -> Option<Charge> {
    let mut charges = laws.iter().filter_map(|law| Some((law, law.charge(order, own)?)));
    let (law, mut charge) = charges.next()?;
    if let Some((before, mut former)) = charges.next() {
        former.policies.retain(|name| {
            !charge.policies.contains(name)
                || law.book.policies.get(name) != before.book.policies.get(name)
        });
        charge.former = (!former.policies.is_empty()).then(|| Box::new(former));
    }
    Some(charge)
}

impl Law {
    /// The policies of `book`, where no branch has published any.
    pub(super) async fn new(platform: &Platform, repo: &Repo, book: Book) -> Result<Self> {
        Ok(Self { stowed: Stowed::new(platform, &book, |d| names::book(repo, d)).await?, book })
    }

    /// `None` if the repository has no policies on plans.
    pub(crate) async fn of(platform: &Platform, repo: &Repo) -> Result<Option<Self>> {
        let published = Snapshot::<Published>::read(platform, names::policies(repo)).await?;
        let Some(stowed) = published.value.book else { return Ok(None) };
        Ok(Some(Self { book: stowed.load(platform).await?, stowed }))
    }

    fn charge(&self, order: &Order, own: Option<&Workspace>) -> Option<Charge> {
        let id = &order.version.instance;
        let labels = own.and_then(|own| Some(&own.targets.get(id.target())?.labels));
        let labels = labels.or(self.book.labels(id.target())).cloned().unwrap_or_default();
        let policies = self.book.binding(id, &order.identity, &labels);
        let policies: Vec<_> = policies.into_iter().map(str::to_owned).collect();
        // A policy that reads a label must not be talked out of it by the request.
        let mut labels = labels;
        labels.extend(self.book.labels(id.target()).cloned().unwrap_or_default());
        (!policies.is_empty()).then(|| Charge {
            book: self.stowed.clone(),
            policies,
            labels,
            former: None,
        })
    }
}

/// An error for each policy that does not compile in `workspace`, unless `base` has the same files.
pub(super) fn broken(
    cx: &Context<'_>,
    workspace: &Workspace,
    base: Option<&Workspace>,
) -> Vec<Problem> {
    let Some(compile) = cx.compiler else { return Vec::new() };
    let mut problems = Vec::new();
    for (name, policy) in &workspace.policies {
        let before = base.and_then(|base| base.policies.get(name));
        if before.is_none_or(|before| before.modules != policy.modules)
            && let Err(cause) = compile(&policy.modules)
            && let Some(at) = workspace.policy_locations.get(name)
        {
            let problem = at.error(format!("the policy `{name}` does not compile"));
            problems.push(problem.with_help(cause));
        }
    }
    problems
}

/// Puts a waiver for the instances `denied` on record, or says why the writer may not give it.
pub(super) async fn grant(
    cx: &Context<'_>,
    instruction: &Instruction,
    waiver: &Waiver,
    denied: &[InstanceId],
) -> Result<Option<Refusal>> {
    let (Instruction { cue, user, .. }, name) = (instruction, &waiver.policy);
    let laws = binding(cx).await?;
    let policy = laws.iter().rev().find_map(|law| law.book.policies.get(name));
    let Some(policy) = policy.filter(|_| !denied.is_empty()) else {
        return Ok(Some(Refusal::NotDenied(name.clone())));
    };
    let owners = policy.owners.as_slice();
    if owners.is_empty() || !Access::default().includes(cx, owners, user).await? {
        return Ok(Some(Refusal::NotAnOwner(user.login.clone(), name.clone())));
    }
    let number = cue.thread.map_or(0, |(Thread::Request(number) | Thread::Issue(number))| number);
    let id = Hasher::new("waiver").field(number.to_be_bytes()).field(cue.comment.to_be_bytes());
    let event = Event {
        id: id.finish(),
        repo: cx.repo().clone(),
        instance: if let [only] = denied { Some(only.clone()) } else { None },
        detail: format!(
            "The policy {name} is waived for {}.",
            listed(denied.iter().map(InstanceId::label))
        ),
        trail: Trail {
            kind: Kind::Waiver,
            request: cue.request(),
            asked_by: Some(user.login.clone()),
            reason: Some(waiver.reason.clone()),
            ..Trail::default()
        },
    };
    history::note(cx.platform, &event).await.map(|()| None)
}
