//! A repository on a forge. It forgets nothing, so the judge can ask what was true when.

mod git;
mod port;

use std::collections::BTreeMap;

use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::message::Message;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::{RequestState, State};

pub(crate) use git::{Files, Git};

use crate::world::START;

pub(crate) const REPO: &str = "acme/infra";
pub(crate) const NEIGHBOUR: &str = "acme/apps";
pub(crate) const BRANCH: &str = "main";
/// A second branch, which takes only pushes.
pub(crate) const RELEASE: &str = "release";
pub(crate) const PLAN: &str = "stackhook/plan";
pub(crate) const APPLY: &str = "stackhook/apply";
pub(crate) const DRIFT_MARKER: &str = "<!-- stackhook drift -->";

/// An account on the forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Person {
    pub(crate) id: u64,
    pub(crate) login: &'static str,
    pub(crate) writes: bool,
}

/// `ada` can write, and is in the team `acme/platform`.
pub const ADA: Person = Person { id: 1, login: "ada", writes: true };
/// `bob` can write, and is in the team `acme/platform`.
pub const BOB: Person = Person { id: 2, login: "bob", writes: true };
/// `cleo` can write.
pub const CLEO: Person = Person { id: 3, login: "cleo", writes: true };
/// `reader` can only read, comment, review, and open requests from a fork.
pub const READER: Person = Person { id: 4, login: "reader", writes: false };
/// Writes nothing but commands, so may confirm anyone's change.
pub(crate) const DANA: Person = Person { id: 6, login: "dana", writes: true };
pub(crate) const BOT: Person = Person { id: 5, login: "stackhook", writes: true };

/// A commit that became the head of the branch or of a request.
#[derive(Clone)]
pub(crate) struct Head {
    pub commit: Sha,
    pub since: Timestamp,
}

pub(crate) struct Request {
    pub author: Person,
    pub state: RequestState,
    pub heads: Vec<Head>,
    /// Who approved which commit.
    pub approvals: Vec<(Person, Sha)>,
    /// When it was last closed or merged.
    pub ended: Option<Timestamp>,
    pub reopened: bool,
}

impl Request {
    pub fn head(&self) -> &Sha {
        &self.heads.last().expect("a request has a head").commit
    }

    /// Whether a writer other than the author approved `commit`.
    pub fn approved(&self, commit: &Sha) -> bool {
        self.approvals.iter().any(|(who, what)| what == commit && who.writes && *who != self.author)
    }
}

/// A comment, or an issue's text.
pub(crate) struct Post {
    pub thread: Thread,
    pub author: Person,
    /// Every text that it has had, and since when.
    pub versions: Vec<(Timestamp, String)>,
}

impl Post {
    pub fn created(&self) -> Timestamp {
        self.versions[0].0
    }

    pub fn text(&self) -> &str {
        &self.versions[self.versions.len() - 1].1
    }

    pub fn is_command(&self) -> bool {
        self.author != BOT && may_be_command(self.text())
    }

    /// Whether it is the one comment that an installation keeps on a request.
    pub fn is_report(&self) -> bool {
        self.author == BOT && self.text().starts_with("<!-- stackhook")
    }
}

/// Every installation is told of these, and has to pick out its own.
fn may_be_command(text: &str) -> bool {
    let text = text.trim_start_matches(['/', '@']).to_lowercase();
    text.starts_with("stackhook") || text.starts_with("atlantis")
}

pub(crate) struct Issue {
    pub post: Post,
    pub open: bool,
}

/// How a request is merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Merge,
    Squash,
    /// As a rebase of several commits: the request's own are not in the branch, and more than one is new.
    Rebase,
}

pub(crate) struct Repository {
    name: Repo,
    pub git: Git,
    /// Every head that the branch has had. The first is an empty commit.
    pub heads: Vec<Head>,
    /// The same for [`RELEASE`].
    pub releases: Vec<Head>,
    pub requests: BTreeMap<u64, Request>,
    pub issues: BTreeMap<u64, Issue>,
    /// A comment's id is its index.
    pub comments: Vec<Post>,
    /// The state and description of each status, by commit and name.
    pub statuses: BTreeMap<(Sha, String), (State, String)>,
    /// Everything that a hook was sent for, which is also what a poll finds.
    pub events: Vec<Message>,
    /// Until then, it answers no call.
    pub down_until: Timestamp,
}

impl Repository {
    pub fn new(name: &str) -> Self {
        let mut git = Git::default();
        let commit = git.commit(Vec::new(), ADA.login, Files::new());
        Self {
            name: Repo::at(name),
            git,
            releases: vec![Head { commit: commit.clone(), since: START }],
            heads: vec![Head { commit, since: START }],
            requests: BTreeMap::new(),
            issues: BTreeMap::new(),
            comments: Vec::new(),
            statuses: BTreeMap::new(),
            events: Vec::new(),
            down_until: START,
        }
    }

    pub fn head(&self) -> &Sha {
        &self.heads[self.heads.len() - 1].commit
    }

    pub fn heads_of(&self, branch: &str) -> &[Head] {
        if branch == RELEASE { &self.releases } else { &self.heads }
    }

    pub fn head_of(&self, branch: &str) -> &Sha {
        &self.heads_of(branch).last().expect("a branch has a head").commit
    }

    /// Gives [`RELEASE`] a commit with the files of the branch's head.
    pub fn release(&mut self, now: Timestamp, who: Person) -> String {
        let (parent, files) = (self.head_of(RELEASE).clone(), self.git.files(self.head()).clone());
        let commit = self.git.commit(vec![parent], who.login, files);
        self.releases.push(Head { commit: commit.clone(), since: now });
        let deed = format!("releases {} as {}", self.head().short(), commit.short());
        let (repo, branch, pusher) = (self.name.clone(), RELEASE.into(), Some(who.login.into()));
        self.events.push(Message::Push { repo, branch, commit, pusher });
        deed
    }

    pub fn status(&self, commit: &Sha, name: &str) -> Option<&(State, String)> {
        self.statuses.get(&(commit.clone(), name.to_owned()))
    }

    pub fn thread(&self, thread: Thread) -> impl Iterator<Item = &Post> {
        self.comments.iter().filter(move |comment| comment.thread == thread)
    }

    /// All that stackhook wrote: comments and issues.
    pub fn own_posts(&self) -> impl Iterator<Item = &Post> {
        let issues = self.issues.values().map(|issue| &issue.post);
        self.comments.iter().chain(issues).filter(|post| post.author == BOT)
    }

    pub fn open_requests(&self) -> Vec<u64> {
        let open = self.requests.iter().filter(|(_, request)| request.state == RequestState::Open);
        open.map(|(&number, _)| number).collect()
    }

    /// Requests and issues share their numbers.
    fn next_number(&self) -> u64 {
        (self.requests.len() + self.issues.len() + 1) as u64
    }

    fn request_mut(&mut self, number: u64) -> &mut Request {
        self.requests.get_mut(&number).expect("the request exists")
    }

    fn request_changed(&mut self, number: u64, head: Option<Sha>) {
        self.events.push(Message::Request { repo: self.name.clone(), number, head });
    }

    /// Moves the branch, by force if need be.
    pub fn push(&mut self, now: Timestamp, who: Person, commit: Sha) {
        self.heads.push(Head { commit: commit.clone(), since: now });
        let (repo, branch, pusher) = (self.name.clone(), BRANCH.into(), Some(who.login.into()));
        self.events.push(Message::Push { repo, branch, commit, pusher });
    }

    pub fn open(&mut self, now: Timestamp, author: Person, commit: Sha) -> u64 {
        let (number, state) = (self.next_number(), RequestState::Open);
        let request = Request {
            author,
            state,
            heads: vec![],
            approvals: vec![],
            ended: None,
            reopened: false,
        };
        self.requests.insert(number, request);
        self.update(now, number, commit);
        number
    }

    /// Moves a request's head, by force if need be.
    pub fn update(&mut self, now: Timestamp, number: u64, commit: Sha) {
        self.request_mut(number).heads.push(Head { commit: commit.clone(), since: now });
        self.request_changed(number, Some(commit));
    }

    pub fn approve(&mut self, who: Person, number: u64) {
        let request = self.request_mut(number);
        request.approvals.push((who, request.head().clone()));
        self.request_changed(number, None);
    }

    pub fn comment(&mut self, now: Timestamp, author: Person, thread: Thread, text: &str) -> u64 {
        self.comments.push(Post { thread, author, versions: vec![(now, text.to_owned())] });
        if may_be_command(text) {
            self.events.push(Message::Comment { repo: self.name.clone(), thread });
        }
        self.comments.len() as u64 - 1
    }

    pub fn close(&mut self, now: Timestamp, number: u64) {
        let request = self.request_mut(number);
        (request.state, request.ended) = (RequestState::Closed, Some(now));
        self.request_changed(number, None);
    }

    pub fn reopen(&mut self, number: u64) {
        let request = self.request_mut(number);
        (request.state, request.reopened) = (RequestState::Open, true);
        self.request_changed(number, None);
    }

    /// The branch and a request's head together; `None` if they conflict.
    pub fn as_merged(&self, number: u64) -> Option<Files> {
        let head = self.requests[&number].head();
        self.git.merge(&self.git.merge_base(self.head(), head), self.head(), head)
    }

    /// Merges an open request, unless it conflicts.
    pub fn merge(&mut self, now: Timestamp, who: Person, number: u64, style: Style) -> Option<Sha> {
        let commit = self.merge_commit(who, number, style)?;
        self.mark_merged(now, number, commit.clone());
        self.push(now, who, commit.clone());
        Some(commit)
    }

    /// The commit that merges an open request, unless it conflicts.
    pub fn merge_commit(&mut self, who: Person, number: u64, style: Style) -> Option<Sha> {
        let files = self.as_merged(number)?;
        let (tip, request) = (self.head().clone(), &self.requests[&number]);
        let (head, author) = (request.head().clone(), request.author.login);
        Some(match style {
            Style::Merge => self.git.commit(vec![tip, head], who.login, files),
            Style::Squash => self.git.commit(vec![tip], author, files),
            Style::Rebase => {
                let first = self.git.commit(vec![tip], author, files.clone());
                self.git.commit(vec![first], author, files)
            }
        })
    }

    pub fn mark_merged(&mut self, now: Timestamp, number: u64, commit: Sha) {
        let request = self.request_mut(number);
        (request.state, request.ended) = (RequestState::Merged { commit }, Some(now));
        self.request_changed(number, None);
    }
}
