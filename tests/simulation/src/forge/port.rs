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
use super::{ADA, BOB, BOT, BRANCH, CLEO, DANA, Issue, Person, Post, REPO, Repository, Style};
use crate::process::Process;
use crate::{judge, world};

const COMMENT_LIMIT: usize = 65_536;

impl Process {
    async fn ask<T>(&self, what: &str, read: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
        self.reach(what, |state| read(&state.repository)).await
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
        what: String,
        text: &str,
        write: impl FnOnce(&mut Repository, Timestamp) -> Result<u64>,
    ) -> Result<Posted> {
        self.reach(&what, |state| {
            if text.chars().count() > COMMENT_LIMIT {
                return Err(ForgeError::Rejected("the text is too long".to_owned()));
            }
            let id = write(&mut state.repository, state.now)?;
            state.last_activity = state.now;
            state.tell(&self.name, format_args!("{what}: {}", gist(text)));
            let verdict = judge::conversation(&state.repository);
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

fn user(person: Person) -> User {
    User { id: person.id, login: person.login.to_owned() }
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
        self.ask("forge.repositories", |_| Ok(vec![Repo::at(REPO)])).await
    }

    async fn default_branch(&self, _: &Repo) -> Result<String> {
        self.ask("forge.default_branch", |_| Ok(BRANCH.to_owned())).await
    }

    async fn branch_head(&self, _: &Repo, branch: &str) -> Result<Option<Sha>> {
        self.ask("forge.branch_head", |repo| Ok((branch == BRANCH).then(|| repo.head().clone())))
            .await
    }

    async fn contains(&self, _: &Repo, head: &Sha, commit: &Sha) -> Result<bool> {
        self.ask("forge.contains", |repo| Ok(repo.git.ancestry(head).contains(commit))).await
    }

    async fn commit_people(&self, _: &Repo, commit: &Sha) -> Result<Vec<String>> {
        self.ask("forge.commit_people", |repo| Ok(vec![repo.commit(commit)?.author.into()])).await
    }

    async fn tree(&self, _: &Repo, commit: &Sha, _: Option<&Tree>) -> Result<Tree> {
        let file = |text: &str| File { mode: Mode::Plain, hash: blob_hash(text.as_bytes()) };
        self.ask("forge.tree", |repo| {
            let files = repo.commit(commit)?.files.iter();
            Ok(Tree::from_files(files.map(|(path, text)| (path, file(text)))))
        })
        .await
    }

    async fn blob(&self, _: &Repo, commit: &Sha, path: &str, hash: &Sha) -> Result<Arc<[u8]>> {
        self.ask("forge.blob", |repo| {
            let text = repo.commit(commit)?.files.get(path).map(String::as_bytes);
            text.filter(|text| blob_hash(text) == *hash).map(Arc::from).ok_or_else(|| missing(path))
        })
        .await
    }

    async fn archive(&self, _: &Repo, commit: &Sha, paths: &[&str]) -> Result<Vec<Arc<[u8]>>> {
        self.ask("forge.archive", |repo| {
            let files = &repo.commit(commit)?.files;
            Ok(paths.iter().filter_map(|path| Some(files.get(*path)?.as_bytes().into())).collect())
        })
        .await
    }

    async fn request(&self, _: &Repo, number: u64) -> Result<Request> {
        self.ask("forge.request", |repo| {
            let request = repo.request(number)?;
            Ok(Request {
                number,
                state: request.state.clone(),
                merged_at: request
                    .ended
                    .filter(|_| matches!(request.state, RequestState::Merged { .. })),
                author: user(request.author),
                head: request.head().clone(),
                base_branch: BRANCH.to_owned(),
                from_fork: !request.author.writes,
                draft: false,
            })
        })
        .await
    }

    async fn merge_base(&self, _: &Repo, request: &Request, tip: &Sha) -> Result<Sha> {
        self.ask("forge.merge_base", |repo| Ok(repo.git.merge_base(&request.head, tip))).await
    }

    async fn merged_request(&self, _: &Repo, _: &str, commit: &Sha) -> Result<Option<u64>> {
        let merged = RequestState::Merged { commit: commit.clone() };
        self.ask("forge.merged_request", |repo| {
            Ok(repo.requests.iter().find(|(_, request)| request.state == merged).map(|(&n, _)| n))
        })
        .await
    }

    async fn approvers(&self, _: &Repo, request: &Request, _: Timestamp) -> Result<Vec<User>> {
        self.ask("forge.approvers", |repo| {
            let approvals = repo.request(request.number)?.approvals.iter();
            let standing = approvals.filter(|(_, commit)| *commit == request.head);
            Ok(Vec::from_iter(standing.map(|&(who, _)| user(who)).collect::<BTreeSet<_>>()))
        })
        .await
    }

    async fn can_write(&self, _: &Repo, who: &User) -> Result<bool> {
        self.ask("forge.can_write", |_| Ok([ADA, BOB, CLEO, DANA, BOT].map(user).contains(who)))
            .await
    }

    async fn in_team(&self, team: &str, who: &User) -> Result<bool> {
        let member = team == "acme/platform" && [ADA, BOB].map(user).contains(who);
        self.ask("forge.in_team", |_| Ok(member)).await
    }

    async fn comments(
        &self,
        _: &Repo,
        thread: Thread,
        since: Option<Timestamp>,
    ) -> Result<Vec<Comment>> {
        self.ask("forge.comments", |repo| {
            let posts = (0..).zip(&repo.comments).filter(|(_, post)| post.thread == thread);
            let comments = posts.map(|(id, post)| Comment {
                id: id + 1,
                author: user(post.author),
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

    async fn create_comment(&self, _: &Repo, thread: Thread, body: &str) -> Result<Posted> {
        let write = |repo: &mut Repository, now| Ok(repo.comment(now, BOT, thread, body) + 1);
        self.post(format!("comments on {thread:?}"), body, write).await
    }

    async fn edit_comment(&self, _: &Repo, thread: Thread, id: u64, body: &str) -> Result<Posted> {
        self.post(format!("edits on {thread:?}"), body, |repo, now| {
            let post = repo.comments.get_mut((id as usize).wrapping_sub(1));
            let post = post.filter(|post| post.thread == thread).ok_or_else(|| missing(id))?;
            post.versions.push((now, body.to_owned()));
            Ok(id)
        })
        .await
    }

    async fn set_status(&self, _: &Repo, status: &Status<'_>) -> Result<Option<String>> {
        let Status { commit, name, state: verdict, description, .. } = *status;
        self.reach("forge.set_status", |state| {
            state.repository.commit(commit)?;
            let key = (commit.clone(), name.to_owned());
            state.repository.statuses.insert(key, (verdict, description.to_owned()));
            state.last_activity = state.now;
            let short = commit.short();
            state.tell(
                &self.name,
                format_args!("sets {name} on {short}: {verdict:?}, {description}"),
            );
            let verdict = judge::status(state, status);
            state.uphold(verdict);
            Ok(None)
        })
        .await
    }

    async fn checks(&self, _: &Repo, commit: &Sha) -> Result<Vec<(String, State)>> {
        self.ask("forge.checks", |repo| {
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

    async fn find_issue(&self, _: &Repo, marker: &str) -> Result<Option<u64>> {
        self.ask("forge.find_issue", |repo| {
            let mut open = repo.issues.iter().filter(|(_, issue)| issue.open);
            Ok(open.find(|(_, issue)| issue.post.text().starts_with(marker)).map(|(&n, _)| n))
        })
        .await
    }

    async fn create_issue(&self, _: &Repo, title: &str, body: &str) -> Result<Posted> {
        self.post(format!("opens the issue `{title}`"), body, |repo, now| {
            let number = repo.next_number();
            let versions = vec![(now, body.to_owned())];
            let post = Post { thread: Thread::Issue(number), author: BOT, versions };
            repo.issues.insert(number, Issue { post, open: true });
            Ok(number)
        })
        .await
    }

    async fn edit_issue(&self, _: &Repo, number: u64, body: &str, open: bool) -> Result<Posted> {
        let verb = if open { "edits" } else { "closes" };
        self.post(format!("{verb} Issue({number})"), body, |repo, now| {
            let issue = repo.issues.get_mut(&number).ok_or_else(|| missing(number))?;
            issue.post.versions.push((now, body.to_owned()));
            issue.open = open;
            Ok(number)
        })
        .await
    }

    async fn activity(&self, _: &Repo, cursor: Option<&str>) -> Result<Activity> {
        self.ask("forge.activity", |repo| {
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
