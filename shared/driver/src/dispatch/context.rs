//! What a step of any run has at hand.

use std::time::Duration;

use stackhook_domain::ids::{Identity, Repo};
use stackhook_domain::name::Name;
use stackhook_domain::report::{Voice, Wait};
use stackhook_domain::time::Timestamp;

use super::library::Library;
use super::{Compiler, DispatchSettings, Dispatcher};
use crate::Platform;
use crate::console::{RunName, Site};
use crate::names::RunId;
use crate::ports::forge::Forge;
use crate::record::Next;

/// How long a run waits for a message that should come, before the scheduler sends one.
const PATIENCE: Duration = Duration::from_secs(45);
/// A thaw wakes those who wait for it. This is for when that message is lost.
const FREEZE_CHECK: Duration = Duration::from_secs(5 * 60);

pub(super) struct Context<'a> {
    pub platform: &'a Platform,
    pub forge: &'a dyn Forge,
    pub library: &'a Library,
    pub settings: &'a DispatchSettings,
    pub console: Option<&'a Site>,
    pub compiler: Option<Compiler>,
    pub run: RunId,
}

impl<'a> Context<'a> {
    pub(super) fn new(dispatcher: &'a Dispatcher, run: RunId) -> Self {
        let Dispatcher { platform, forge, library, settings, console, compiler, .. } = dispatcher;
        let (console, compiler) = (console.as_ref(), *compiler);
        Self { platform, forge: forge.as_ref(), library, settings, console, compiler, run }
    }

    pub(super) fn repo(&self) -> &Repo {
        self.run.repo()
    }

    pub(super) fn now(&self) -> Timestamp {
        self.platform.now()
    }

    pub(super) fn name(&self) -> &Name {
        &self.settings.name
    }

    pub(super) fn voice(&self) -> Voice {
        Voice { name: self.name().clone(), sigil: self.forge.dialect().request_sigil }
    }

    /// The console's page for this run, if there is a console.
    pub(super) fn link(&self) -> Option<String> {
        let (site, repo) = (self.console?, self.repo());
        Some(match &self.run {
            RunId::Branch(_, name) => site.run(repo, &RunName::Branch(name.clone())),
            RunId::Request(_, number) => site.run(repo, &RunName::Request(*number)),
            _ => site.page("stacks", repo, &[]),
        })
    }

    /// The last line of a report, which leads there.
    pub(super) fn footer(&self) -> String {
        self.link().map(|link| format!("\n[Open in the console]({link})\n")).unwrap_or_default()
    }

    /// Why this repository may not deploy to `identity`, if it may not.
    pub(super) fn forbids(&self, identity: &Identity) -> Option<String> {
        let DispatchSettings { home, own_stack, served, .. } = self.settings;
        let is_home = identity.account() == home.account && identity.region() == home.region;
        if is_home && identity.name() == own_stack {
            return Some(format!(
                "{own_stack} is stackhook's own stack. Give this one another `name`."
            ));
        }
        served.grants().refusal(self.repo(), identity.account(), &home.account)
    }
}

/// Gathers, during a pass, the reasons to come back.
#[derive(Default)]
pub(super) struct Timers {
    at: Option<Timestamp>,
    expecting: bool,
}

impl Timers {
    /// Come back at `time`.
    pub(super) fn at(&mut self, time: impl Into<Option<Timestamp>>) {
        self.at = self.at.into_iter().chain(time.into()).min();
    }

    /// Come back when `wait` may be over, if it is for a freeze, a window or a pause.
    pub(super) fn await_end_of(&mut self, wait: &Wait, now: Timestamp) {
        match wait {
            Wait::Freeze(_) => self.at(now + FREEZE_CHECK),
            Wait::Pause(end) => self.at(*end),
            Wait::Window(opens) => self.at(*opens),
            _ => {}
        }
    }

    /// A message is on its way, if `expected`.
    pub(super) fn expect_message(&mut self, expected: bool) {
        self.expecting |= expected;
    }

    /// When to come back; `otherwise` if there is no reason to.
    pub(super) fn next(&self, now: Timestamp, otherwise: Next) -> Next {
        match self.at {
            Some(time) if self.expecting => Next::At(time.min(now + PATIENCE)),
            Some(time) => Next::At(time),
            None if self.expecting => Next::By(now + PATIENCE),
            None => otherwise,
        }
    }
}

/// When to look again at something that has been awaited since `since`: soon at first, then rarely.
pub(super) fn look_again(now: Timestamp, since: Timestamp) -> Timestamp {
    now + (now.since(since) / 4).clamp(Duration::from_secs(1), Duration::from_secs(30))
}
