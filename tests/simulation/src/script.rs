//! The simulated world without faults, for scenarios that read as conversations.

use std::time::Duration;

use stackhook_domain::ids::{Sha, Thread};
use stackhook_domain::plan::Outputs;
use stackhook_driver::ports::forge::State as Light;
use stackhook_driver::scheduler::Task;

use crate::executor::Executor;
use crate::forge::{APPLY, BOT, Files, PLAN, Person, Post, Style};
use crate::installation::Limits;
use crate::operator::Order;
use crate::people;
use crate::story::QUIET;
use crate::toy::Tampering;
use crate::world::{Detail, State, World};

/// One repository, `acme/infra`, whose stacks use the engine `toy` (see `toy/mod.rs`).
///
/// Nothing happens between calls to [`settle`](Self::settle) or [`wait`](Self::wait), which panic
/// with the trace if a promise is broken. In `files`, an empty text deletes the file.
pub struct Simulation {
    pub(crate) world: World,
    pub(crate) executor: Executor,
}

impl Default for Simulation {
    fn default() -> Self {
        let world = World::new(0, Detail::Story);
        let executor = Executor::new(&world, Limits { applies: 10, plans: 10 });
        executor.every(Duration::from_secs(60), Task::Sweep);
        Self { world, executor }
    }
}

fn write(files: &mut Files, changes: &[(&str, &str)]) -> String {
    for &(path, text) in changes {
        match text {
            "" => files.remove(path),
            _ => files.insert(path.to_owned(), text.to_owned()),
        };
    }
    changes.iter().map(|(path, _)| *path).collect::<Vec<_>>().join(", ")
}

fn number(thread: Thread) -> u64 {
    let (Thread::Request(number) | Thread::Issue(number)) = thread;
    number
}

impl Simulation {
    /// A repository whose branch has these files, after stackhook has done what it does with them.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let mut simulation = Self::default();
        simulation.push(crate::ADA, files);
        simulation.settle();
        simulation
    }

    /// An installation with this name, and a store and a cloud of its own. It serves the
    /// repository of another: see [`settle_with`](Self::settle_with).
    pub fn named(name: &str) -> Self {
        let simulation = Self::default();
        simulation.world.state().name = name.parse().expect("a valid name");
        simulation
    }

    fn act<T>(&self, who: Person, deed: impl FnOnce(&mut State) -> (T, String)) -> T {
        let mut state = self.world.state();
        let (result, deed) = deed(&mut state);
        state.tell(who.login, deed);
        result
    }

    /// Commits straight to the branch.
    pub fn push(&mut self, who: Person, files: &[(&str, &str)]) {
        self.act(who, |state| ((), people::push(state, who, |all| write(all, files))));
    }

    /// Forces the branch back to the head before this one.
    pub fn force_back(&mut self, who: Person) {
        self.act(who, |state| {
            let before = state.repository.heads.iter().nth_back(1).expect("it has moved");
            let commit = before.commit.clone();
            state.repository.push(state.now, who, commit.clone());
            ((), format!("forces the branch back to {}", commit.short()))
        });
    }

    /// Opens a request from the branch's head. One by [`READER`](crate::READER) is from a fork.
    pub fn open(&mut self, who: Person, files: &[(&str, &str)]) -> Thread {
        self.act(who, |state| {
            let tip = state.repository.head().clone();
            let (commit, what) = people::commit(state, who, &tip, |all| write(all, files));
            let number = state.repository.open(state.now, who, commit);
            (Thread::Request(number), format!("opens #{number}: {what}"))
        })
    }

    /// Has a request's author add a commit to it.
    pub fn update(&mut self, request: Thread, files: &[(&str, &str)]) {
        let (number, head) = (number(request), self.head_of(request));
        let who = self.world.state().repository.requests[&number].author;
        self.act(who, |state| {
            let (commit, what) = people::commit(state, who, &head, |all| write(all, files));
            (
                state.repository.update(state.now, number, commit),
                format!("pushes to #{number}: {what}"),
            )
        });
    }

    /// Approves a request's head.
    pub fn approve(&mut self, who: Person, request: Thread) {
        let number = number(request);
        self.act(who, |state| {
            (state.repository.approve(who, number), format!("approves #{number}"))
        });
    }

    /// Writes a comment.
    pub fn comment(&mut self, who: Person, thread: Thread, text: &str) {
        self.act(who, |state| ((), people::comment(state, who, thread, text)));
    }

    /// Writes a comment, lets everything settle, and gives stackhook's answer.
    pub fn ask(&mut self, who: Person, thread: Thread, text: &str) -> String {
        self.comment(who, thread, text);
        self.settle();
        self.answers(thread).pop().unwrap_or_default()
    }

    /// Merges a request.
    pub fn merge(&mut self, who: Person, request: Thread) {
        let number = number(request);
        self.act(who, |state| {
            let commit = state.repository.merge(state.now, who, number, Style::Merge);
            ((), format!("merges #{number} as {}", commit.expect("no conflict").short()))
        });
    }

    /// Merges as a slow forge does: the branch moves `seconds` before the request reads as merged.
    #[cfg(test)]
    pub(crate) fn merge_slowly(
        &mut self,
        who: Person,
        request: Thread,
        style: Style,
        seconds: u64,
    ) {
        let number = number(request);
        let commit = self.act(who, |state| {
            let commit = state.repository.merge_commit(who, number, style).expect("no conflict");
            state.repository.push(state.now, who, commit.clone());
            (commit, format!("begins to merge #{number}"))
        });
        self.wait(seconds);
        self.act(who, |state| {
            (state.repository.mark_merged(state.now, number, commit), format!("merged #{number}"))
        });
    }

    /// Loses the hook for what was just done; for a merge, that of its push.
    pub fn lose_last_hook(&mut self) {
        self.world.state().repository.events.pop();
    }

    /// Closes a request without merging it.
    pub fn close(&mut self, who: Person, request: Thread) {
        let number = number(request);
        self.act(who, |state| {
            (state.repository.close(state.now, number), format!("closes #{number}"))
        });
    }

    /// Has CI report on the branch's head.
    pub fn check(&mut self, name: &str, light: Light) {
        let mut state = self.world.state();
        let key = (state.repository.head().clone(), name.to_owned());
        state.repository.statuses.insert(key, (light, String::new()));
    }

    /// Changes a stack by hand. Its next deployment puts that right.
    pub fn tamper(&mut self, stack: &str, how: Tampering) {
        self.world.state().cloud.tamper(stack, how);
    }

    /// Whether a stack has a change by hand.
    pub fn is_tampered(&self, stack: &str) -> bool {
        self.world.state().cloud.tampered.keys().any(|identity| identity.name() == stack)
    }

    /// Has an operator run a command, lets everything settle, and gives what it printed.
    pub fn operate(&mut self, order: Order) -> String {
        let mut printed = self.executor.operate(order);
        self.settle();
        printed.try_recv().ok().flatten().unwrap_or_else(|| panic!("{}", self.trace()))
    }

    /// The run that made a stack's first deployment.
    pub fn first_run(&self, stack: &str) -> String {
        let state = self.world.state();
        let mut deployments = state.cloud.deployments.iter();
        deployments.find(|one| one.identity.name() == stack).expect("it was deployed").token.clone()
    }

    /// While `on`, no message reaches a new apply for five minutes.
    pub fn strand_applies(&mut self, on: bool) {
        self.world.state().faults.stranding = f64::from(on);
    }

    /// While `on`, dispatch dies just after it has taken or ended a hold.
    pub fn ambush_dispatch(&mut self, on: bool) {
        self.world.state().faults.ambush = f64::from(on);
    }

    /// How many drift checks have reached a target.
    pub fn checks(&self) -> usize {
        self.world.state().cloud.checks
    }

    /// Invokes the scheduler.
    pub fn schedule(&mut self, task: Task) {
        self.executor.invoke(task);
    }

    /// Delivers every message and hook twice from now on.
    pub fn deliver_everything_twice(&mut self) {
        self.world.state().faults.repeat = 1.0;
    }

    /// Has the forge answer none of stackhook's calls for a while. People can still use it.
    pub fn take_forge_down(&mut self, seconds: u64) {
        let mut state = self.world.state();
        state.repository.down_until = state.now + Duration::from_secs(seconds);
    }

    /// Lets time pass.
    pub fn wait(&mut self, seconds: u64) {
        self.executor.pass(Duration::from_secs(seconds));
        self.uphold();
    }

    /// Lets time pass until nothing moves.
    pub fn settle(&mut self) {
        self.executor.settle(QUIET);
        self.uphold();
    }

    /// Settles, and then has `other` do so on this repository, from the same time on.
    pub fn settle_with(&mut self, other: &mut Self) {
        let swap = |one: &Self, other: &Self| {
            std::mem::swap(&mut one.world.state().repository, &mut other.world.state().repository);
        };
        self.settle();
        swap(self, other);
        other.catch_up_with(self);
        other.settle();
        swap(self, other);
        self.catch_up_with(other);
    }

    /// Moves the clock on before any hook is delivered, so that no comment comes from the future.
    fn catch_up_with(&self, other: &Self) {
        let now = other.world.state().now;
        while self.world.state().tick(now) {}
    }

    fn uphold(&self) {
        let violation = self.world.state().violation.clone();
        assert!(violation.is_none(), "{}", self.trace());
    }

    /// What has happened so far.
    pub fn trace(&self) -> String {
        self.world.state().trace.join("\n")
    }

    fn head_of(&self, request: Thread) -> Sha {
        self.world.state().repository.requests[&number(request)].head().clone()
    }

    fn status(&self, commit: &Sha, name: &str) -> String {
        let state = self.world.state();
        let status = state.repository.status(commit, name);
        status.map_or("none".to_owned(), |(light, description)| format!("{light:?}: {description}"))
    }

    /// `stackhook/plan` on a request's head, such as `Success: No changes`.
    pub fn plan_status(&self, request: Thread) -> String {
        self.status(&self.head_of(request), PLAN)
    }

    /// `stackhook/apply` on a request's head.
    pub fn early_apply_status(&self, request: Thread) -> String {
        self.status(&self.head_of(request), APPLY)
    }

    /// `stackhook/apply` on the branch's head.
    pub fn apply_status(&self) -> String {
        let head = self.world.state().repository.head().clone();
        self.status(&head, APPLY)
    }

    /// stackhook's one comment on a request, or an issue's text. Empty if there is none.
    pub fn report(&self, thread: Thread) -> String {
        let state = self.world.state();
        let issue = state.repository.issues.values().map(|issue| &issue.post);
        let mut posts =
            issue.chain(state.repository.thread(thread).filter(|post| post.is_report()));
        posts.find(|post| post.thread == thread).map(Post::text).unwrap_or_default().to_owned()
    }

    /// The comments that installations keep on a request, oldest first.
    pub fn reports(&self, request: Thread) -> Vec<String> {
        let state = self.world.state();
        let reports = state.repository.thread(request).filter(|post| post.is_report());
        reports.map(|post| post.text().to_owned()).collect()
    }

    /// The names of the statuses on a request's head.
    pub fn statuses(&self, request: Thread) -> Vec<String> {
        let (head, state) = (self.head_of(request), self.world.state());
        let on_head = state.repository.statuses.keys().filter(|(commit, _)| *commit == head);
        on_head.map(|(_, name)| name.clone()).collect()
    }

    /// stackhook's answers to commands, without their hidden markers.
    pub fn answers(&self, thread: Thread) -> Vec<String> {
        let state = self.world.state();
        let posts = state.repository.thread(thread);
        let answers = posts.filter(|post| post.author == BOT && !post.is_report());
        let visible = |post: &Post| {
            let lines: Vec<_> =
                post.text().lines().filter(|line| !line.starts_with("<!--")).collect();
            lines.join("\n").trim().to_owned()
        };
        answers.map(visible).collect()
    }

    /// The issues that are open.
    pub fn issues(&self) -> Vec<Thread> {
        let state = self.world.state();
        state.repository.issues.values().filter(|it| it.open).map(|it| it.post.thread).collect()
    }

    /// Whether a request is still open.
    pub fn is_open(&self, request: Thread) -> bool {
        self.world.state().repository.open_requests().contains(&number(request))
    }

    /// The names of the stacks that were deployed, in order, failures included.
    pub fn deployments(&self) -> Vec<String> {
        let state = self.world.state();
        state.cloud.deployments.iter().map(|one| one.identity.name().to_owned()).collect()
    }

    /// The outputs of a stack, if it exists. Of several targets, the last one deployed counts.
    pub fn outputs(&self, stack: &str) -> Option<Outputs> {
        let state = self.world.state();
        let mut done = state.cloud.deployments.iter().filter(|one| one.is_done());
        Some(done.rfind(|one| one.identity.name() == stack)?.content.as_ref()?.outputs())
    }

    /// How many calls a stack's targets have had about it, drift checks aside.
    pub fn calls(&self, stack: &str) -> usize {
        let state = self.world.state();
        state.cloud.calls.iter().filter(|(it, _)| it.name() == stack).map(|(_, calls)| calls).sum()
    }
}
