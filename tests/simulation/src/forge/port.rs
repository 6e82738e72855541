//! The forge as dispatch sees it.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::message::Message;
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::{File, Mode, Tree, blob_hash};
use stackhook_driver::ports::forge::{
    Activity, Comment, Dialect, Forge, ForgeError, Posted, Request, RequestState, Result, State,
    Status, User,
};

use super::git::Commit;
use super::{
    ADA, BOB, BOT, BRANCH, CLEO, DANA, Issue, NEIGHBOUR, Person, Post, RELEASE, REPO, Repository,
    Style,
};
use crate::process::Process;
use crate::{judge, world};

const COMMENT_LIMIT: usize = 65_536;

impl Process {
    async fn ask<T>(
        &self,
        at: &Repo,
        what: &str,
        read: impl FnOnce(&Repository) -> Result<T>,
    ) -> Result<T> {
        self.reach(what, |state| read(state.repository_of(at))).await
    }

    async fn reach<T>(
        &self,
        what: &str,
        effect: impl FnOnce(&mut world::State) -> Result<T>,
    ) -> Result<T> {
        let later = |cause| ForgeError::Later { cause, after: None };
        self.call(what, later, |state| {
            if state.now < state.repository.down_until {
                return Err(later("the forge is down".to_owned()));
            }
            effect(state)
        })
        .await
    }

    /// Writes a comment or an issue. `write` gives its id.
    async fn post(
        &self,
        at: &Repo,
        what: String,
        text: &str,
        write: impl FnOnce(&mut Repository, Timestamp) -> Result<u64>,
    ) -> Result<Posted> {
        self.reach(&what, |state| {
            if text.chars().count() > COMMENT_LIMIT {
                return Err(ForgeError::Rejected("the text is too long".to_owned()));
            }
            let now = state.now;
            let id = write(state.repository_of(at), now)?;
            state.last_activity = state.now;
            state.tell(&self.name, format_args!("{what}: {}", gist(text)));
            let verdict = judge::conversation(state.repository_of(at)).and(judge::discretion(text));
            state.uphold(verdict);
            Ok(Posted { id, at: by_its_clock(state.now) })
        })
        .await
    }
}

/// A report's heading and rows, or an answer, on one line.
fn gist(text: &str) -> String {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with("<!--"));
    let rows = lines.enumerate().filter(|(index, line)| *index == 0 || line.starts_with("| `"));
    rows.map(|(_, line)| line).collect::<Vec<_>>().join(" ")
}

/// Forges tell the time in whole seconds.
fn by_its_clock(time: Timestamp) -> Timestamp {
    Timestamp(time.seconds() * 1000)
}

fn missing(what: impl ToString) -> ForgeError {
    ForgeError::NotFound(what.to_string())
}

impl Repository {
    fn commit(&self, sha: &Sha) -> Result<&Commit> {
        self.git.get(sha).ok_or_else(|| missing(sha))
    }

    fn request(&self, number: u64) -> Result<&super::Request> {
        self.requests.get(&number).ok_or_else(|| missing(number))
    }
}

#[async_trait]
impl Forge for Process {
    fn dialect(&self) -> Dialect {
        Dialect { comment_limit: COMMENT_LIMIT, request_sigil: '#' }
    }

    async fn repositories(&self) -> Result<Vec<Repo>> {
        self.reach("forge.repositories", |_| Ok([REPO, NEIGHBOUR].map(Repo::at).into())).await
    }

    async fn default_branch(&self, at: &Repo) -> Result<String> {
        self.ask(at, "forge.default_branch", |_| Ok(BRANCH.to_owned())).await
    }

    async fn branch_head(&self, at: &Repo, branch: &str) -> Result<Option<Sha>> {
        self.ask(at, "forge.branch_head", |repo| {
            Ok([BRANCH, RELEASE].contains(&branch).then(|| repo.head_of(branch).clone()))
        })
        .await
    }

    async fn contains(&self, at: &Repo, head: &Sha, commit: &Sha) -> Result<bool> {
        self.ask(at, "forge.contains", |repo| Ok(repo.git.ancestry(head).contains(commit))).await
    }

    async fn commit_people(&self, at: &Repo, commit: &Sha) -> Result<Vec<String>> {
        self.ask(at, "forge.commit_people", |repo| Ok(vec![repo.commit(commit)?.author.into()]))
            .await
    }

    async fn tree(&self, at: &Repo, commit: &Sha, _: Option<&Tree>) -> Result<Tree> {
        let file = |text: &str| File { mode: Mode::Plain, hash: blob_hash(text.as_bytes()) };
        self.ask(at, "forge.tree", |repo| {
            let files = repo.commit(commit)?.files.iter();
            Ok(Tree::from_files(files.map(|(path, text)| (path, file(text)))))
        })
        .await
    }

    async fn blob(&self, at: &Repo, commit: &Sha, path: &str, hash: &Sha) -> Result<Arc<[u8]>> {
        self.ask(at, "forge.blob", |repo| {
            let text = repo.commit(commit)?.files.get(path).map(String::as_bytes);
            text.filter(|text| blob_hash(text) == *hash).map(Arc::from).ok_or_else(|| missing(path))
        })
        .await
    }

    async fn archive(&self, at: &Repo, commit: &Sha, paths: &[&str]) -> Result<Vec<Arc<[u8]>>> {
        self.ask(at, "forge.archive", |repo| {
            let files = &repo.commit(commit)?.files;
            Ok(paths.iter().filter_map(|path| Some(files.get(*path)?.as_bytes().into())).collect())
        })
        .await
    }

    async fn request(&self, at: &Repo, number: u64) -> Result<Request> {
        self.ask(at, "forge.request", |repo| {
            let request = repo.request(number)?;
            Ok(Request {
                number,
                state: request.state.clone(),
                merged_at: request
                    .ended
                    .filter(|_| matches!(request.state, RequestState::Merged { .. })),
                author: request.author.user(),
                head: request.head().clone(),
                base_branch: BRANCH.to_owned(),
                from_fork: !request.author.writes,
                draft: false,
            })
        })
        .await
    }

    async fn merge_base(&self, at: &Repo, request: &Request, tip: &Sha) -> Result<Sha> {
        self.ask(at, "forge.merge_base", |repo| Ok(repo.git.merge_base(&request.head, tip))).await
    }

    async fn merged_request(&self, at: &Repo, _: &str, commit: &Sha) -> Result<Option<u64>> {
        let merged = RequestState::Merged { commit: commit.clone() };
        self.ask(at, "forge.merged_request", |repo| {
            Ok(repo.requests.iter().find(|(_, request)| request.state == merged).map(|(&n, _)| n))
        })
        .await
    }

    async fn approvers(&self, at: &Repo, request: &Request, _: Timestamp) -> Result<Vec<User>> {
        self.ask(at, "forge.approvers", |repo| {
            let approvals = repo.request(request.number)?.approvals.iter();
            let standing = approvals.filter(|(_, commit)| *commit == request.head);
            Ok(Vec::from_iter(standing.map(|&(who, _)| who.user()).collect::<BTreeSet<_>>()))
        })
        .await
    }

    async fn can_write(&self, at: &Repo, who: &User) -> Result<bool> {
        self.ask(at, "forge.can_write", |_| {
            Ok([ADA, BOB, CLEO, DANA, BOT].map(Person::user).contains(who))
        })
        .await
    }

    async fn in_team(&self, team: &str, who: &User) -> Result<bool> {
        let member = team == "acme/platform" && [ADA, BOB].map(Person::user).contains(who);
        self.reach("forge.in_team", |_| Ok(member)).await
    }

    async fn comments(
        &self,
        at: &Repo,
        thread: Thread,
        since: Option<Timestamp>,
    ) -> Result<Vec<Comment>> {
        self.ask(at, "forge.comments", |repo| {
            let posts = (0..).zip(&repo.comments).filter(|(_, post)| post.thread == thread);
            let comments = posts.map(|(id, post)| Comment {
                id: id + 1,
                author: post.author.user(),
                own: post.author == BOT,
                body: post.text().to_owned(),
                created: by_its_clock(post.created()),
                edited: post.versions.len() > 1,
            });
            let since = by_its_clock(since.unwrap_or_default());
            Ok(comments.filter(|comment| comment.created >= since).collect())
        })
        .await
    }

    async fn create_comment(&self, at: &Repo, thread: Thread, body: &str) -> Result<Posted> {
        let write = |repo: &mut Repository, now| Ok(repo.comment(now, BOT, thread, body) + 1);
        self.post(at, format!("comments on {thread:?}"), body, write).await
    }

    async fn edit_comment(&self, at: &Repo, thread: Thread, id: u64, body: &str) -> Result<Posted> {
        self.post(at, format!("edits on {thread:?}"), body, |repo, now| {
            let post = repo.comments.get_mut((id as usize).wrapping_sub(1));
            let post = post.filter(|post| post.thread == thread).ok_or_else(|| missing(id))?;
            post.versions.push((now, body.to_owned()));
            Ok(id)
        })
        .await
    }

    async fn set_status(&self, at: &Repo, status: &Status<'_>) -> Result<Option<String>> {
        let Status { commit, name, state: verdict, description, .. } = *status;
        self.reach("forge.set_status", |state| {
            state.repository_of(at).commit(commit)?;
            let key = (commit.clone(), name.to_owned());
            state.repository_of(at).statuses.insert(key, (verdict, description.to_owned()));
            state.last_activity = state.now;
            let short = commit.short();
            state.tell(
                &self.name,
                format_args!("sets {name} on {short}: {verdict:?}, {description}"),
            );
            let verdict = if at.as_str() == REPO { judge::status(state, status) } else { Ok(()) };
            state.uphold(verdict.and(judge::discretion(description)));
            Ok(None)
        })
        .await
    }

    async fn checks(&self, at: &Repo, commit: &Sha) -> Result<Vec<(String, State)>> {
        self.ask(at, "forge.checks", |repo| {
            let statuses = repo.statuses.iter().filter(|((on, _), _)| on == commit);
            Ok(statuses.map(|((_, name), (state, _))| (name.clone(), *state)).collect())
        })
        .await
    }

    async fn merge(&self, _: &Repo, number: u64, head: &Sha) -> Result<()> {
        self.reach("forge.merge", |state| {
            let request = state.repository.request(number)?;
            let ready = request.state == RequestState::Open && request.head() == head;
            let merge = || state.repository.merge(state.now, BOT, number, Style::Merge);
            let Some(commit) = ready.then(merge).flatten() else {
                return Err(ForgeError::Rejected("it cannot be merged".to_owned()));
            };
            state.tell(&self.name, format_args!("merges #{number} as {}", commit.short()));
            Ok(())
        })
        .await
    }

    async fn find_issue(&self, at: &Repo, marker: &str) -> Result<Option<u64>> {
        self.ask(at, "forge.find_issue", |repo| {
            let mut open = repo.issues.iter().filter(|(_, issue)| issue.open);
            Ok(open.find(|(_, issue)| issue.post.text().starts_with(marker)).map(|(&n, _)| n))
        })
        .await
    }

    async fn create_issue(&self, at: &Repo, title: &str, body: &str) -> Result<Posted> {
        self.post(at, format!("opens the issue `{title}`"), body, |repo, now| {
            let number = repo.next_number();
            let versions = vec![(now, body.to_owned())];
            let post = Post { thread: Thread::Issue(number), author: BOT, versions };
            repo.issues.insert(number, Issue { post, open: true });
            Ok(number)
        })
        .await
    }

    async fn edit_issue(&self, at: &Repo, number: u64, body: &str, open: bool) -> Result<Posted> {
        let verb = if open { "edits" } else { "closes" };
        self.post(at, format!("{verb} Issue({number})"), body, |repo, now| {
            let issue = repo.issues.get_mut(&number).ok_or_else(|| missing(number))?;
            issue.post.versions.push((now, body.to_owned()));
            issue.open = open;
            Ok(number)
        })
        .await
    }

    async fn activity(&self, at: &Repo, cursor: Option<&str>) -> Result<Activity> {
        self.ask(at, "forge.activity", |repo| {
            let end = repo.events.len().to_string();
            let mut activity = Activity { cursor: end, ..Activity::default() };
            let Some(seen) = cursor.and_then(|cursor| cursor.parse().ok()) else {
                return Ok(Activity { requests: repo.open_requests(), ..activity });
            };
            for event in repo.events.iter().skip(seen) {
                match event {
                    Message::Request { number, .. } if !activity.requests.contains(number) => {
                        activity.requests.push(*number);
                    }
                    Message::Comment { thread, .. } if !activity.commented.contains(thread) => {
                        activity.commented.push(*thread);
                    }
                    _ => {}
                }
            }
            Ok(activity)
        })
        .await
    }
}
