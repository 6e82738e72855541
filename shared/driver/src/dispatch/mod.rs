//! Dispatch: reads the forge, finds what changed, starts operations in order, and reports.

mod access;
mod atlantis;
mod board;
pub(crate) mod branch;
pub(crate) mod button;
mod charter;
mod checks;
mod context;
mod conversation;
mod crew;
#[cfg(test)]
mod fixtures;
mod fleet;
mod holds;
pub(crate) mod inputs;
pub(crate) mod ledger;
mod library;
pub(crate) mod policies;
pub(crate) mod preview;
pub(crate) mod repo;
pub(crate) mod request;
mod review;
pub(crate) mod scan;
mod sequence;
mod slots;
mod statuses;
pub(crate) mod unlock;
mod watch;
pub mod work_tree;

use std::sync::Arc;

use stackhook_domain::ids::{Repo, Thread};
use stackhook_domain::message::{Message, Probe};
use stackhook_domain::model::Model;
use stackhook_domain::name::Name;
use stackhook_domain::served::Served;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::Home;
use tracing::Instrument as _;

use self::context::Context;
use self::library::Library;
use self::policies::Compiler;
use crate::Platform;
use crate::console::Site;
use crate::error::{Error, Result};
use crate::names::{self, RunId};
use crate::notification::Delivery;
use crate::ports::channel::Channel;
use crate::ports::forge::Forge;
use crate::ports::store::{Key, Lane};
use crate::probe::{self, Echo};
use crate::record::{Record, Stepper, step};

/// The operator's choices for dispatch.
#[derive(Clone, Debug)]
pub struct DispatchSettings {
    /// What it goes by in statuses, markers and commands.
    pub name: Name,
    /// Where stackhook runs.
    pub home: Home,
    /// The repositories that it serves.
    pub served: Served,
    /// The name of its own stack, which no repository may deploy.
    pub own_stack: String,
    /// How many applies may run at once in an account and region.
    pub max_applies: usize,
    /// How many plans may; they do not share those of the applies.
    pub max_plans: usize,
}

/// Handles the events queue.
pub struct Dispatcher {
    platform: Platform,
    forge: Arc<dyn Forge>,
    library: Library,
    settings: DispatchSettings,
    channels: Vec<Box<dyn Channel>>,
    console: Option<Site>,
    compiler: Option<Compiler>,
}

impl Dispatcher {
    /// A dispatcher for one forge, and for the engines whose pure halves are `models`.
    pub fn new(
        platform: Platform,
        forge: Arc<dyn Forge>,
        models: Vec<Box<dyn Model>>,
        settings: DispatchSettings,
    ) -> Self {
        let library = Library::new(platform.clone(), forge.clone(), models, settings.home.clone());
        Self {
            platform,
            forge,
            library,
            settings,
            channels: Vec::new(),
            console: None,
            compiler: None,
        }
    }

    /// The same, delivering notifications to `channels`.
    #[must_use]
    pub fn telling(self, channels: Vec<Box<dyn Channel>>) -> Self {
        Self { channels, ..self }
    }

    /// The same, with links to the console in its comments and statuses, if there is one.
    #[must_use]
    pub fn linking(self, console: Option<Site>) -> Self {
        Self { console, ..self }
    }

    /// The same, telling a request of the policies that it breaks.
    #[must_use]
    pub fn compiling(self, compiler: Compiler) -> Self {
        Self { compiler: Some(compiler), ..self }
    }

    /// Looks where `message` points. `deadline` is when the function is killed.
    pub async fn handle(&self, message: &Message, deadline: Timestamp) -> Result<()> {
        self.library.trim();
        match message.clone() {
            Message::Push { repo, branch, commit, pusher } => {
                if !self.settings.served.includes(&repo) || !self.may_deploy(&repo, &branch).await?
                {
                    return Ok(());
                }
                let notice = branch::Notice::Pushed { commit, pusher };
                self.step(branch::Run::new(self, repo, branch), &[notice], deadline).await
            }
            Message::Request { repo, number, head } => {
                let notice = request::Notice::Look { head };
                self.step(request::Run::new(self, repo, number), &[notice], deadline).await
            }
            Message::Comment { repo, thread: Thread::Request(number) } => {
                let notice = request::Notice::Comment;
                self.step(request::Run::new(self, repo, number), &[notice], deadline).await
            }
            Message::Comment { repo, thread: Thread::Issue(issue) } => {
                for (key, _) in self.platform.table.list(&names::branches(&repo)).await? {
                    let run = branch::Run::new(self, repo.clone(), key.name);
                    self.step(run, &[branch::Notice::Comment { issue }], deadline).await?;
                }
                self.step(scan::Run::new(self, repo), &[scan::Notice::Comment { issue }], deadline)
                    .await
            }
            Message::MergeQueue { repo, commit, .. } => {
                let notice = repo::Notice::MergeQueue(commit);
                self.step(repo::Run::new(self, repo), &[notice], deadline).await
            }
            Message::CatchUp { repo: Some(repo) } => {
                self.step(repo::Run::new(self, repo), &[repo::Notice::CatchUp], deadline).await
            }
            Message::CatchUp { repo: None } => {
                let repos = repo::all_served(self).await?.into_iter();
                self.platform.hint(repos.map(|repo| Message::CatchUp { repo: Some(repo) })).await
            }
            Message::Scan { repo: Some(repo) } => {
                let notice = scan::Notice::Start { ticket: None };
                self.step(scan::Run::new(self, repo), &[notice], deadline).await
            }
            Message::Scan { repo: None } => {
                let repos = repo::all_known(&self.platform).await?.into_iter();
                self.platform.hint(repos.map(|repo| Message::Scan { repo: Some(repo) })).await
            }
            Message::Wake { partition, name } => match RunId::of(&Key { partition, name }) {
                Some(run) => self.wake(run, deadline).await,
                None => Err(Error::Misrouted(message.encode())),
            },
            Message::Probe(probe) => self.answer(&probe).await,
        }
    }

    async fn answer(&self, probe: &Probe) -> Result<()> {
        if !self.settings.served.includes(&probe.repo) {
            return Ok(());
        }
        // Any name will do: a branch that is missing is no error, and a hidden repository is one.
        let read = self.forge.branch_head(&probe.repo, "main").await;
        let echo = Echo { forge: read.err().map(|error| error.to_string()), ..Echo::default() };
        probe::leave(&self.platform, Lane::Events, probe, &echo).await
    }

    async fn wake(&self, run: RunId, deadline: Timestamp) -> Result<()> {
        match run {
            RunId::Repo(repo) => self.step(repo::Run::new(self, repo), &[], deadline).await,
            RunId::Scan(repo) => self.step(scan::Run::new(self, repo), &[], deadline).await,
            RunId::Herald(_) => {
                let (platform, channels, key) = (&self.platform, &self.channels, run.key());
                let span = tracing::info_span!("run", run = names::show(&key));
                step(&Delivery { platform, channels }, platform, &key, &[], deadline)
                    .instrument(span)
                    .await
            }
            RunId::Preview(..) => self.step(preview::Run::new(self, run), &[], deadline).await,
            RunId::Command(_, number) => {
                self.step(button::Run::new(self, run, number), &[], deadline).await
            }
            RunId::Branch(repo, name) => {
                self.step(branch::Run::new(self, repo, name), &[], deadline).await
            }
            RunId::Review(repo, number) => {
                self.step(review::Run::new(self, repo, number), &[], deadline).await
            }
            RunId::Request(repo, number) => {
                self.step(request::Run::new(self, repo, number), &[], deadline).await
            }
        }
    }

    async fn step<'a, S: Stepper + AsRef<Context<'a>>>(
        &self,
        run: S,
        notices: &[<S::Record as Record>::Notice],
        deadline: Timestamp,
    ) -> Result<()> {
        let id = &run.as_ref().run;
        if !self.settings.served.includes(id.repo()) {
            return Ok(());
        }
        let key = id.key();
        let span = tracing::info_span!("run", run = names::show(&key));
        step(&run, &self.platform, &key, notices, deadline).instrument(span).await
    }

    /// Most pushes go to branches that no target follows. Those get no record.
    async fn may_deploy(&self, repo: &Repo, branch: &str) -> Result<bool> {
        // While the forge is down, the record keeps the hint and asks again.
        let Ok(default) = self.forge.default_branch(repo).await else { return Ok(true) };
        Ok(branch == default
            || branch::charter(&self.platform, repo, &default).await?.is_followed(branch))
    }
}
