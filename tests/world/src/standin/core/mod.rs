//! What GitHub and GitLab share: people, groups, repositories, requests and what happens to them.

mod merge;
mod model;
mod refs;
pub(super) mod text;
mod threads;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use url::{Host, Url};

pub(super) use merge::{Merge, Method, Unmergeable};
pub(super) use model::*;
pub(super) use threads::{Amendment, Draft, Proposal};

use super::git::{Git, Signature};
use super::keys::{AppKey, random_text};
use super::{EVERYWHERE, Faults, Hook, Kind, Options, Tokens};
use crate::process::Scratch;

/// The user of a call with no token.
pub(super) const ANONYMOUS: u64 = 0;
pub(super) const APP_ID: u64 = 417;
pub(super) const INSTALLATION_ID: u64 = 902;

struct Grant {
    user: u64,
    expires: Option<Timestamp>,
}

pub(super) struct Forge {
    pub options: Options,
    /// The web root, for hooks. Answers use the address that the client called.
    pub url: String,
    pub downloads_url: String,
    pub started: Timestamp,
    pub org: u64,
    /// The App's key and its user.
    pub app: Option<(AppKey, u64)>,
    pub users: BTreeMap<u64, User>,
    pub groups: BTreeMap<u64, Group>,
    pub repos: BTreeMap<u64, Repo>,
    pub threads: BTreeMap<u64, Thread>,
    pub hooks: BTreeMap<u64, Webhook>,
    pub events: Vec<Event>,
    /// How many of the events have been offered to the hooks.
    pub announced: usize,
    grants: HashMap<String, Grant>,
    faults: HashMap<String, Faults>,
    shared_faults: Faults,
    last_id: u64,
    dir: Scratch,
}

impl Forge {
    pub(super) fn new(
        options: Options,
        url: String,
        downloads_url: String,
        app_key: Option<AppKey>,
    ) -> Result<(Self, Tokens)> {
        let mut forge = Self {
            options: options.clone(),
            url,
            downloads_url,
            started: Timestamp::now(),
            org: 0,
            app: None,
            users: BTreeMap::new(),
            groups: BTreeMap::new(),
            repos: BTreeMap::new(),
            threads: BTreeMap::new(),
            hooks: BTreeMap::new(),
            events: Vec::new(),
            announced: 0,
            grants: HashMap::new(),
            faults: HashMap::new(),
            shared_faults: Faults::default(),
            // GitHub's ids are past 32 bits, which has caught clients out.
            last_id: if options.kind == Kind::GitHub { 5_000_000_000 } else { 100_000 },
            dir: Scratch::new("standin")?,
        };
        forge.org = forge.add_group(None, &options.org, &options.org);
        let team = forge.add_group(Some(forge.org), "platform", "platform");
        let mut person = |login: &str, level| {
            let user = forge.add_user(login, level);
            if login == "reviewer" {
                forge.group_mut(team).members.insert(user, level);
            }
            forge.grant(user, None)
        };
        let tokens = Tokens {
            admin: person("admin", Level::Admin),
            author: person("author", Level::Write),
            reviewer: person("reviewer", Level::Write),
            reader: person("reader", Level::Read),
            outsider: person("outsider", Level::None),
            bot: person("stackhook-bot", Level::Write),
        };
        forge.app = app_key.map(|key| (key, forge.add_user("stackhook[bot]", Level::Write)));
        if let Some(hook) = &options.hook {
            forge.add_org_hook(hook)?;
        }
        Ok((forge, tokens))
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn record(&mut self, repo: u64, actor: u64, what: What) {
        let id = self.next_id();
        self.events.push(Event { id, repo, actor, at: Timestamp::now(), what, only: None });
    }

    /// Sends the head of the default branch to one hook, as a push.
    pub(super) fn test_hook(&mut self, repo: u64, actor: u64, hook: u64) {
        let branch = &self.repos[&repo].default_branch;
        let Some(head) = self.repos[&repo].branch(branch).map(str::to_owned) else { return };
        let name = format!("refs/heads/{branch}");
        let what = What::Push { name, before: head.clone(), after: head, branches: 1 };
        let id = self.next_id();
        self.events.push(Event { id, repo, actor, at: Timestamp::now(), what, only: Some(hook) });
    }

    fn add_user(&mut self, login: &str, level: Level) -> u64 {
        let id = self.next_id();
        let is_bot = login.starts_with("stackhook");
        self.users.insert(id, User { id, login: login.into(), is_bot });
        if level > Level::None {
            self.group_mut(self.org).members.insert(id, level);
        }
        id
    }

    /// Makes a token. Those that expire are an App's.
    pub(super) fn grant(&mut self, user: u64, expires: Option<Timestamp>) -> String {
        let token = match (self.options.kind, expires) {
            (Kind::GitHub, None) => format!("ghp_{}", random_text(36)),
            (Kind::GitHub, Some(_)) => format!("ghs_{}", random_text(300)),
            (Kind::GitLab, _) => format!("glpat-{}", random_text(20)),
        };
        self.grants.insert(token.clone(), Grant { user, expires });
        token
    }

    /// Whose token this is, even if it has expired.
    pub(super) fn owner_of(&self, token: &str) -> Option<u64> {
        self.grants.get(token).map(|grant| grant.user)
    }

    /// Whose token this is, while it is good.
    pub(super) fn user_of(&self, token: &str) -> Option<u64> {
        let grant = self.grants.get(token)?;
        grant.expires.is_none_or(|end| Timestamp::now() < end).then_some(grant.user)
    }

    pub(super) fn expire_installation_tokens(&mut self) {
        for end in self.grants.values_mut().filter_map(|grant| grant.expires.as_mut()) {
            *end = Timestamp::now() - SignedDuration::from_secs(1);
        }
    }

    pub(super) fn find_user(&self, login: &str) -> Option<u64> {
        self.users.values().find(|user| user.login.eq_ignore_ascii_case(login)).map(|user| user.id)
    }

    pub(super) fn signature(&self, user: u64) -> Signature {
        let user = &self.users[&user];
        Signature { name: user.login.clone(), email: user.email(), at: Timestamp::now() }
    }

    pub(super) fn add_group(&mut self, parent: Option<u64>, slug: &str, name: &str) -> u64 {
        let id = self.next_id();
        let path = parent.map_or(slug.into(), |parent| format!("{}/{slug}", self.path_of(parent)));
        let group = Group { id, path, name: name.into(), parent, members: Members::new() };
        self.groups.insert(id, group);
        id
    }

    pub(super) fn find_group(&self, path: &str) -> Option<u64> {
        self.groups.values().find(|group| group.path.eq_ignore_ascii_case(path)).map(|g| g.id)
    }

    pub(super) fn group_mut(&mut self, id: u64) -> &mut Group {
        self.groups.get_mut(&id).expect("the group was looked up")
    }

    /// A user's login or a group's path.
    pub(super) fn path_of(&self, owner: u64) -> &str {
        self.groups.get(&owner).map_or_else(|| &self.users[&owner].login, |group| &group.path)
    }

    /// A group and those above it; nothing for a user.
    pub(super) fn lineage(&self, owner: u64) -> impl Iterator<Item = &Group> {
        std::iter::successors(self.groups.get(&owner), |group| self.groups.get(&group.parent?))
    }

    /// A user's role in a group, inherited or not, or in their own namespace.
    pub(super) fn level_in(&self, user: u64, owner: u64) -> Level {
        let levels = self.lineage(owner).filter_map(|group| group.members.get(&user).copied());
        levels.max().unwrap_or(if user == owner { Level::Admin } else { Level::None })
    }

    /// A user's role in a repository, from every source.
    pub(super) fn level(&self, user: u64, repo: u64) -> Level {
        let repo = &self.repos[&repo];
        let holds = |member: u64| {
            member == user
                || self.groups.get(&member).is_some_and(|g| g.members.contains_key(&user))
        };
        let direct = repo.members.iter().filter(|(member, _)| holds(**member));
        direct.map(|(_, level)| *level).fold(self.level_in(user, repo.owner), Level::max)
    }

    pub(super) fn can_see(&self, user: u64, repo: u64) -> bool {
        !self.repos[&repo].private || self.level(user, repo) > Level::None
    }

    pub(super) fn may_push(&self, user: u64, repo: u64, branch: &str) -> bool {
        let protection = self.repos[&repo].protected.get(branch);
        self.level(user, repo) >= protection.map_or(Level::Write, |rule| rule.push)
    }

    pub(super) fn may_merge(&self, user: u64, repo: u64, branch: &str) -> bool {
        let protection = self.repos[&repo].protected.get(branch);
        self.level(user, repo) >= protection.map_or(Level::Write, |rule| rule.merge.min(rule.push))
    }

    pub(super) fn find_repo(&self, path: &str) -> Option<u64> {
        self.repos.values().find(|repo| repo.path.eq_ignore_ascii_case(path)).map(|repo| repo.id)
    }

    pub(super) fn repo_mut(&mut self, id: u64) -> &mut Repo {
        self.repos.get_mut(&id).expect("the repository was looked up")
    }

    /// Makes a private repository, empty or as a fork. The error is for the user to read.
    pub(super) fn add_repo(&mut self, owner: u64, name: &str, fork_of: Option<u64>) -> Result<u64> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let is_valid = name.chars().all(plain) && !name.trim_matches('.').is_empty();
        ensure!(is_valid, "can contain only letters, digits, '_', '-' and '.'");
        let path = format!("{}/{name}", self.path_of(owner));
        ensure!(self.find_repo(&path).is_none(), "has already been taken");

        let id = self.next_id();
        let parent = fork_of.map(|parent| &self.repos[&parent]);
        let default_branch = parent.map_or("main", |parent| &parent.default_branch).to_owned();
        let dir = self.dir.path().join(format!("{id}.git"));
        let git = Git::init(dir, &default_branch, parent.map(|parent| &parent.git))?;
        let mut refs = parent.map(|parent| parent.refs.clone()).unwrap_or_default();
        refs.retain(|name, _| name.starts_with("refs/heads/") || name.starts_with("refs/tags/"));
        if !refs.is_empty() {
            git.set_refs(
                &refs.iter().map(|(name, sha)| (&**name, Some(&**sha))).collect::<Vec<_>>(),
            )?;
        }
        let repo = Repo {
            id,
            path,
            owner,
            forked_from: fork_of,
            private: parent.is_none_or(|parent| parent.private),
            archived: false,
            description: None,
            default_branch,
            has_issues: true,
            fast_forward: false,
            needs_pipeline: false,
            needs_approvals: 0,
            protected: BTreeMap::new(),
            members: Members::new(),
            git,
            refs,
            statuses: Vec::new(),
            pipelines: Vec::new(),
            check_runs: Vec::new(),
            side_effects: Vec::new(),
            created: Timestamp::now(),
            pushed: Timestamp::now(),
        };
        self.repos.insert(id, repo);
        Ok(id)
    }

    /// Deletes a repository, and closes the requests that came from it.
    pub(super) fn delete_repo(&mut self, id: u64, actor: u64) {
        self.threads.retain(|_, thread| thread.repo != id);
        for thread in self.open_requests(|_, request| request.source_repo == id) {
            self.close(thread, actor);
        }
        self.repos.remove(&id);
    }

    pub(super) fn add_pipeline(
        &mut self,
        repo: u64,
        sha: &str,
        branch: &str,
        external: bool,
    ) -> u64 {
        let (id, created) = (self.next_id(), Timestamp::now());
        let pipeline = Pipeline { id, sha: sha.into(), branch: branch.into(), external, created };
        self.repo_mut(repo).pipelines.push(pipeline);
        id
    }

    /// Adds a hook with no events.
    pub(super) fn add_hook(&mut self, scope: Scope, url: &str) -> Result<&mut Webhook> {
        check_hook_url(url)?;
        let id = self.next_id();
        Ok(self.hooks.entry(id).or_insert(Webhook {
            id,
            scope,
            url: url.into(),
            secret: None,
            signing_token: None,
            events: Vec::new(),
            form: false,
            active: true,
            built_in: false,
            failures: 0,
            disabled_until: Timestamp::MIN,
            created: Timestamp::now(),
        }))
    }

    pub(super) fn add_org_hook(&mut self, settings: &Hook) -> Result<()> {
        let hook = self.add_hook(Scope::Group(self.org), &settings.url)?;
        hook.secret = Some(settings.secret.clone());
        hook.events = vec!["*".into()];
        hook.built_in = true;
        Ok(())
    }

    pub(super) fn hooks_for(&self, event: &Event) -> impl Iterator<Item = &Webhook> {
        let repo = self.repos.get(&event.repo);
        self.hooks.values().filter(move |hook| match (&event.what, hook.scope, repo) {
            (What::Ping { hook: pinged }, ..) => *pinged == hook.id,
            _ if !hook.active || event.only.is_some_and(|only| only != hook.id) => false,
            (_, _, None) => false,
            (_, Scope::Repo(id), _) => id == event.repo,
            (_, Scope::Group(id), Some(repo)) => self.lineage(repo.owner).any(|g| g.id == id),
            (_, Scope::System, _) => true,
        })
    }

    pub(super) fn faults(&self, repo: &str) -> &Faults {
        self.faults.get(&repo.to_lowercase()).unwrap_or(&self.shared_faults)
    }

    pub(super) fn faults_mut(&mut self, repo: &str) -> &mut Faults {
        self.faults.get_mut(&repo.to_lowercase()).unwrap_or(&mut self.shared_faults)
    }

    pub(super) fn set_faults(&mut self, repo: &str, faults: Faults) {
        if repo == EVERYWHERE {
            self.shared_faults = faults;
        } else if faults == Faults::default() {
            self.faults.remove(&repo.to_lowercase());
        } else {
            self.faults.insert(repo.to_lowercase(), faults);
        }
        let lagging = self.repos.values().filter(|repo| self.faults(&repo.path).lag);
        let lagging: Vec<_> = lagging.map(|repo| repo.id).collect();
        let threads = self.threads.values_mut().filter(|thread| !lagging.contains(&thread.repo));
        for request in threads.filter_map(|thread| thread.request.as_mut()) {
            request.versions.iter_mut().for_each(|version| version.lagging = false);
        }
    }
}

/// A stand-in calls nothing beyond this machine, whatever a test asks for.
pub(super) fn check_hook_url(url: &str) -> Result<()> {
    let is_loopback = match Url::parse(url)?.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    ensure!(is_loopback, "a stand-in sends hooks to loopback only, not to {url}");
    Ok(())
}
