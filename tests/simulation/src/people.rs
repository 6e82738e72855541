//! Several people at work, who wait for nothing and read no plan.

use std::time::Duration;

use fastrand::Rng;
use stackhook_domain::ids::{Sha, Thread};
use stackhook_driver::ports::forge::RequestState;

use crate::forge::{ADA, BOB, CLEO, DRIFT_MARKER, Files, Person, READER, Style};
use crate::operator::Order;
use crate::project::{self, Layout};
use crate::toy::Tampering;
use crate::world::State;

const WRITERS: [Person; 3] = [ADA, BOB, CLEO];
const MOST_OPEN: usize = 4;

/// The people, with a source of chance of their own.
pub(crate) struct People(pub Rng);

impl People {
    /// Has someone do one thing.
    pub fn act(&mut self, state: &mut State) {
        loop {
            let who = WRITERS[self.0.usize(..WRITERS.len())];
            let anyone = if self.0.u8(0..8) == 0 { READER } else { who };
            let open = state.repository.open_requests();
            // Most can go wrong around a request that is being applied.
            let busy: Vec<_> = open.iter().copied().filter(|&it| is_deploying(state, it)).collect();
            let request = self.0.choice(if busy.is_empty() { &open } else { &busy }).copied();
            let (who, deed) = match (self.0.u8(0..100), request) {
                (0..16, _) if open.len() < MOST_OPEN => (anyone, Some(self.open(state, anyone))),
                (16..24, Some(number)) => (who, self.update(state, number)),
                (24..38, Some(number)) => (anyone, approve(state, anyone, number)),
                (38..58, Some(number)) => (anyone, Some(self.command(state, anyone, number))),
                (58..70, Some(number)) => (who, self.merge(state, who, number)),
                (70..74, Some(number)) => {
                    state.repository.close(state.now, number);
                    (who, Some(format!("closes #{number}")))
                }
                (74..76, _) => (who, self.reopen(state)),
                (76..82, _) => (who, Some(push(state, who, |files| self.edit(files)))),
                (82..85, _) => (who, revert(state, who)),
                (85..87, _) => (who, self.rewind(state, who)),
                (87..97, _) => (anyone, self.follow_up(state, anyone)),
                _ => continue,
            };
            if let Some(deed) = deed {
                return state.tell(who.login, deed);
            }
        }
    }

    /// Perhaps has someone do something besides the usual work. May give an operator's command.
    pub fn meddle(&mut self, state: &mut State, layout: Layout) -> Option<Order> {
        let (who, stack) =
            (WRITERS[self.0.usize(..WRITERS.len())], project::any_stack(&mut self.0));
        let anyone = if self.0.u8(0..8) == 0 { READER } else { who };
        let deed = match self.0.u8(0..100) {
            0..10 => {
                let kinds = [Tampering::Knob, Tampering::Knob, Tampering::Dial, Tampering::Lock];
                // Mostly one stack, so that there are fights.
                let (how, stack) =
                    (self.0.choice(kinds)?, if self.0.bool() { "net" } else { stack });
                state.cloud.tamper(stack, how);
                state.tell(who.login, format_args!("changes {how:?} of {stack} by hand"));
                return self.0.bool().then_some(Order::Scan);
            }
            10..16 => {
                let mut issues = state.repository.issues.values().map(|issue| &issue.post);
                let issue = issues.rfind(|post| post.text().starts_with(DRIFT_MARKER))?.thread;
                let redeploys = layout.incidents && self.0.bool();
                let text = if redeploys { format!("redeploy {stack}") } else { "apply".into() };
                comment(state, anyone, issue, &format!("stackhook {text}"))
            }
            16..30 if layout.released => state.repository.release(state.now, who),
            30..45 if layout.neighbour => push_next_door(state, self.0.u8(0..4), self.0.bool()),
            45..72 if layout.incidents => return self.incident(state, anyone, stack),
            _ => return None,
        };
        state.tell(who.login, deed);
        None
    }

    fn incident(&mut self, state: &mut State, who: Person, stack: &'static str) -> Option<Order> {
        let text = match self.0.u8(0..20) {
            0..3 => return Some(Order::Freeze(self.0.bool().then_some(stack))),
            3..6 => return Some(Order::Thaw),
            6..10 => return Some(Order::Rollback(self.lately_deployed(state)?, None)),
            10..12 => {
                let runs =
                    state.cloud.deployments.iter().filter(|one| one.identity.name() == stack);
                let run = self.0.choice(runs.collect::<Vec<_>>())?;
                return Some(Order::Rollback(stack, Some(run.token.clone())));
            }
            12 => return Some(Order::Redeploy(stack)),
            13 => format!("redeploy {stack}"),
            14..18 => "rollback".to_owned(),
            _ => "apply --emergency it burns".to_owned(),
        };
        let open = state.repository.open_requests().into_iter().map(Thread::Request);
        let threads = threads_of_the_branch(state).into_iter().take(2).chain(open.take(1));
        let thread = self.0.choice(threads.collect::<Vec<_>>())?;
        let deed = comment(state, who, thread, &format!("stackhook {text}"));
        state.tell(who.login, deed);
        None
    }

    fn lately_deployed(&mut self, state: &State) -> Option<&'static str> {
        let last = state.cloud.deployments.iter().nth_back(self.0.usize(..3))?.identity.name();
        ["base", "net", "app", "extra", "side"].into_iter().find(|name| *name == last)
    }

    fn edit(&mut self, files: &mut Files) -> String {
        let edits = (0..self.0.usize(1..=3).min(self.0.usize(1..=3))).collect::<Vec<_>>();
        edits.iter().map(|_| project::edit(files, &mut self.0)).collect::<Vec<_>>().join("; ")
    }

    fn open(&mut self, state: &mut State, who: Person) -> String {
        let tip = state.repository.head().clone();
        let (commit, edits) = commit(state, who, &tip, |files| {
            if self.0.u8(0..12) > 0 {
                return self.edit(files);
            }
            project::loosen_rules(files);
            format!("loosens the rules; {}", self.edit(files))
        });
        let number = state.repository.open(state.now, who, commit.clone());
        format!("opens #{number} at {}: {edits}", commit.short())
    }

    fn update(&mut self, state: &mut State, number: u64) -> Option<String> {
        let repository = &mut state.repository;
        let request = &repository.requests[&number];
        let (author, head, tip) =
            (request.author, request.head().clone(), repository.head().clone());
        let (commit, how) = match self.0.u8(0..6) {
            0 => {
                let files = repository.as_merged(number)?;
                (repository.git.commit(vec![head, tip], author.login, files), "updates it".into())
            }
            1 => commit(state, author, &tip, |files| format!("starts over; {}", self.edit(files))),
            2 => {
                let base = repository.git.files(&repository.git.merge_base(&head, &tip)).clone();
                (repository.git.commit(vec![head], author.login, base), "takes it all back".into())
            }
            _ => commit(state, author, &head, |files| self.edit(files)),
        };
        state.repository.update(state.now, number, commit.clone());
        Some(format!("pushes {} to #{number}: {how}", commit.short()))
    }

    fn words(&mut self) -> String {
        let verbs = ["apply", "apply", "apply", "apply", "apply", "plan", "cancel", "unlock"];
        let stacks = ["", "", "", "", "", " base", " net app", " side", " extra"];
        let (verb, stacks) =
            (verbs[self.0.usize(..verbs.len())], stacks[self.0.usize(..stacks.len())]);
        format!("stackhook {verb}{stacks}")
    }

    fn command(&mut self, state: &mut State, who: Person, number: u64) -> String {
        // Most who ask for an apply have seen to an approval first.
        let approval = (self.0.u8(0..4) > 0).then(|| approve(state, who, number)).flatten();
        let deed = comment(state, who, Thread::Request(number), &self.words());
        approval.map_or(deed.clone(), |approval| format!("{approval}, and {deed}"))
    }

    /// A command where the branch's applies are shown.
    fn follow_up(&mut self, state: &mut State, who: Person) -> Option<String> {
        let threads = threads_of_the_branch(state);
        let thread = *self.0.choice(threads.iter().take(2).collect::<Vec<_>>())?;
        Some(comment(state, who, thread, &self.words()))
    }

    fn merge(&mut self, state: &mut State, who: Person, number: u64) -> Option<String> {
        let style = self.0.choice([Style::Merge, Style::Squash, Style::Rebase])?;
        state.repository.as_merged(number).filter(|files| !project::has_loose_rules(files))?;
        let commit = state.repository.merge(state.now, who, number, style)?;
        Some(format!("merges #{number} as {} ({style:?})", commit.short()))
    }

    fn reopen(&mut self, state: &mut State) -> Option<String> {
        let closed =
            state.repository.requests.iter().filter(|it| it.1.state == RequestState::Closed);
        let number = *self.0.choice(closed.collect::<Vec<_>>())?.0;
        state.repository.reopen(number);
        Some(format!("reopens #{number}"))
    }

    /// Forces the branch back to an earlier head, though never to before its config.
    fn rewind(&mut self, state: &mut State, who: Person) -> Option<String> {
        let earlier = self.0.choice(&state.repository.heads[1..])?.commit.clone();
        (earlier != *state.repository.head()).then(|| {
            state.repository.push(state.now, who, earlier.clone());
            format!("forces the branch back to {}", earlier.short())
        })
    }

    /// How long it is until the next deed.
    pub fn pause(&mut self, longest: Duration) -> Duration {
        longest.mul_f64(self.0.f64()) / (1 << self.0.u32(0..10))
    }
}

pub(crate) fn commit(
    state: &mut State,
    who: Person,
    parent: &Sha,
    change: impl FnOnce(&mut Files) -> String,
) -> (Sha, String) {
    let mut files = state.repository.git.files(parent).clone();
    let what = change(&mut files);
    (state.repository.git.commit(vec![parent.clone()], who.login, files), what)
}

/// Commits straight to the branch.
pub(crate) fn push(
    state: &mut State,
    who: Person,
    change: impl FnOnce(&mut Files) -> String,
) -> String {
    let tip = state.repository.head().clone();
    let (commit, what) = commit(state, who, &tip, change);
    state.repository.push(state.now, who, commit.clone());
    format!("pushes {} to the branch: {what}", commit.short())
}

fn push_next_door(state: &mut State, value: u8, greedy: bool) -> String {
    let (neighbour, files) = (&mut state.neighbour, project::neighbours_files(value, greedy));
    let commit = neighbour.git.commit(vec![neighbour.head().clone()], ADA.login, files);
    neighbour.push(state.now, ADA, commit);
    format!("pushes {value} to the neighbour{}", if greedy { ", and claims base" } else { "" })
}

fn is_deploying(state: &State, number: u64) -> bool {
    let head = state.repository.requests[&number].head();
    state.cloud.deployments.iter().any(|one| !one.over && one.commit == *head)
}

fn revert(state: &mut State, who: Person) -> Option<String> {
    let [_, .., before, _] = &state.repository.heads[..] else { return None };
    let before = state.repository.git.files(&before.commit).clone();
    Some(push(state, who, |files| {
        *files = before;
        "reverts the last change".to_owned()
    }))
}

fn approve(state: &mut State, who: Person, number: u64) -> Option<String> {
    state.repository.approve(who, number);
    Some(format!("approves #{number}"))
}

pub(crate) fn comment(state: &mut State, who: Person, thread: Thread, text: &str) -> String {
    state.repository.comment(state.now, who, thread, text);
    format!("says `{text}` on {thread:?}")
}

/// The open issues about applies, then the merged requests, the latest first.
fn threads_of_the_branch(state: &State) -> Vec<Thread> {
    let repository = &state.repository;
    let issues = repository.issues.values().filter(|issue| issue.open).map(|issue| &issue.post);
    let issues = issues.filter(|post| !post.text().starts_with(DRIFT_MARKER));
    let mut merged: Vec<_> = repository.requests.iter().collect();
    merged.retain(|(_, request)| matches!(request.state, RequestState::Merged { .. }));
    merged.sort_by_key(|(_, request)| std::cmp::Reverse(request.ended));
    let merged = merged.into_iter().map(|(&number, _)| Thread::Request(number));
    issues.map(|post| post.thread).chain(merged).collect()
}

/// Where stackhook asks for `stackhook apply` on the branch's behalf.
pub(crate) fn waiting_threads(state: &State) -> Vec<Thread> {
    let asks = |thread: &Thread| {
        let mut posts = state.repository.own_posts().filter(|post| post.thread == *thread);
        posts.any(|post| post.text().contains("omment `stackhook apply` to"))
    };
    threads_of_the_branch(state).into_iter().filter(asks).collect()
}
