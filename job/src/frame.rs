//! One job from start to end: sources, `setup`, the plan, the verdict, the apply, the report.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_credential_types::provider::SharedCredentialsProvider;
use stackhook_domain::reference::Supplied;
use stackhook_order::layout::Mailbox;
use stackhook_order::{Applied, Document, Ending, Grant, Order, Purpose, Report, Verdict};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::clock::{self, Polling};
use crate::context::{Context, Interruption};
use crate::log::Log;
use crate::store::Store;
use crate::tool::{Doing, Error, Result, Tool};
use crate::{engines, masking, surroundings};

const STOP_CHECK: Duration = Duration::from_secs(1);
/// A cluster's token lasts 15 minutes.
const TOKEN_RENEWAL: Duration = Duration::from_secs(4 * 60);
const PUBLISH_EVERY: Duration = Duration::from_secs(2);
/// The log is written whole each time, so a long one is written less often.
const LOG_BYTES_PER_SECOND: usize = 50_000;
const REPORT_ATTEMPTS: u32 = 12;

/// What a job starts from.
pub struct Assignment {
    /// What to do.
    pub order: Order,
    /// Where its sources and its verdict are, and its report goes.
    pub mailbox: Mailbox,
    /// What holds the mailbox and the order's places.
    pub store: Arc<dyn Store>,
    /// Whose credentials the tools have.
    pub login: Login,
    /// A folder that does not exist yet. It will hold secrets, and is removed at the end.
    pub home: PathBuf,
}

/// Whose credentials a job's tools have.
pub enum Login {
    /// The worker's sessions, as they are renewed. The job has the process to itself.
    Granted(watch::Receiver<Grant>),
    /// Those of whoever runs the process, which also sees to its signals. These are the same ones,
    /// for signing in to a cluster.
    Own(Option<SharedCredentialsProvider>),
}

impl Login {
    fn grant(&self) -> Option<Grant> {
        if let Self::Granted(grants) = self { Some(grants.borrow().clone()) } else { None }
    }
}

/// Carries out an order. It fails only if it cannot report.
pub async fn perform(assignment: Assignment) -> Result<()> {
    let Assignment { order, mailbox, store, login, home } = assignment;
    let mut cx = Context {
        order,
        root: home.join("sources"),
        scratch: home.join("scratch"),
        kubeconfig: None,
        env: Default::default(),
        log: Log::default(),
        store,
        interruption: watch::Sender::new(None),
        note: watch::Sender::new(None),
        killed: AtomicBool::new(false),
    };
    for (reference, value) in &cx.order.values.0 {
        if let (true, Supplied::Known(secret)) = (reference.is_secret(), value) {
            cx.add_secret(secret);
        }
    }
    let prepared = surroundings::prepare(&mut cx, login.grant().as_ref());
    let frame = Frame { cx: &cx, mailbox, applying: false.into() };

    let over = watch::Sender::new(false);
    let work = async {
        let worked = tokio::select! {
            worked = async { prepared?; frame.sign_in(&login).await?; frame.work().await } => worked,
            never = frame.heed(matches!(login, Login::Granted(_))) => match never {},
            never = frame.renew(&login) => match never {},
        };
        over.send_replace(true);
        worked
    };
    // Publishing ends by itself, so that none of its writes can land after the last ones.
    let (worked, ()) = tokio::join!(work, frame.publish(over.subscribe()));
    let reported = frame.finish(worked).await;
    _ = std::fs::remove_dir_all(home);
    reported
}

pub(crate) struct Frame<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) mailbox: Mailbox,
    applying: AtomicBool,
}

impl Frame<'_> {
    async fn work(&self) -> Result<Report> {
        let cx = self.cx;
        // A stack's `build` comes first in the same log.
        if let Some(earlier) = cx.store.get(&cx.order.places.log).await? {
            cx.log(&String::from_utf8_lossy(&earlier.content));
        }
        let archive = cx.scratch.join("sources.tar");
        if !cx.store.download(&self.mailbox.sources(), &archive).await? {
            return Err(Error::failed("The job's sources are not in the bucket."));
        }
        let unpack = |file| tar::Archive::new(file).unpack(&cx.root);
        std::fs::File::open(&archive).and_then(unpack).doing("unpack the sources")?;
        self.shell("setup", &cx.order.spec.common.setup).await?;
        engines::run(self).await
    }

    /// Runs the commands of the config's `key`, each in a shell of its own.
    pub(crate) async fn shell(&self, key: &str, commands: &[String]) -> Result<()> {
        for command in commands {
            let mut output = self.cx.command("/bin/sh").args(["-ec", command]).run().await?;
            if output.stderr.is_empty() {
                output.stderr = std::mem::take(&mut output.stdout);
            }
            output.success().map_err(|error| {
                let first = command.lines().next().unwrap_or_default();
                Error::Failed(format!("The `{key}` command `{first}` failed. {error}"))
            })?;
        }
        Ok(())
    }

    /// Takes the tool `T` through the order.
    pub(crate) async fn drive<T: Tool>(&self) -> Result<Report> {
        let cx = self.cx;
        let mut tool = T::open(cx).await?;
        if cx.order.purpose == Purpose::CheckDrift {
            return Ok(self.ended(Ending::Checked(tool.check_drift(cx).await?)));
        } else if cx.order.purpose == Purpose::ReadOutputs {
            let outputs = tool.read_outputs(cx).await?;
            return Ok(self.ended(Ending::Applied(Applied { outputs, ..Applied::default() })));
        }
        let (plan, saved) = tool.plan(cx).await?;
        if !cx.order.purpose.writes() {
            return Ok(Report::Planned(plan));
        }
        self.report(Report::Planned(plan)).await?;
        let mut polling = Polling::new();
        while self.verdict().await != Some(Verdict::Proceed) {
            cx.go_on()?;
            polling.wait().await;
        }
        cx.go_on()?;
        cx.note.send_replace(None);
        self.applying.store(true, Ordering::Relaxed);
        Ok(self.ended(Ending::Applied(tool.apply(cx, saved).await?)))
    }

    pub(crate) fn ended(&self, ending: Ending) -> Report {
        // Only a tool that has applied is sure to have got past the lock of a job that vanished.
        let inherited = self.cx.order.vanished.is_some() && !matches!(ending, Ending::Applied(_));
        Report::Ended { ending, may_hold_lock: inherited || self.cx.killed.load(Ordering::Relaxed) }
    }

    /// A fault reads as no verdict: it is asked for again soon.
    async fn verdict(&self) -> Option<Verdict> {
        let stored = self.cx.store.get(&self.mailbox.verdict()).await.ok()??;
        Verdict::from_bytes(&stored.content).ok()
    }

    /// Interrupts the work when the worker, the clock or, with `signals`, the system says so.
    async fn heed(&self, signals: bool) -> Infallible {
        const ENDED: &str = "The build is being ended.";
        let stopped = async {
            while self.verdict().await != Some(Verdict::Stop) {
                sleep(STOP_CHECK).await;
            }
        };
        // Handling SIGINT also keeps tools from inheriting a parent's choice to ignore it.
        let received = async |kind: SignalKind| signals.then(|| signal(kind))?.ok()?.recv().await;
        let (why, words) = tokio::select! {
            () = stopped => (Interruption::Cancelled, "The job is told to stop."),
            Some(()) = received(SignalKind::terminate()) => (Interruption::Cancelled, ENDED),
            Some(()) = received(SignalKind::interrupt()) => (Interruption::Cancelled, ENDED),
            () = sleep(self.cx.order.interrupt_at.since(clock::now())) => {
                (Interruption::TimedOut, "The job is out of time.")
            }
        };
        self.cx.log(words);
        self.cx.interruption.send_replace(Some(why));
        std::future::pending().await
    }

    async fn sign_in(&self, login: &Login) -> Result<()> {
        match login {
            Login::Granted(grants) => surroundings::renew(self.cx, &grants.borrow().clone()),
            Login::Own(own) => surroundings::renew_own(self.cx, own.as_ref()).await,
        }
    }

    async fn renew(&self, login: &Login) -> Infallible {
        let mut grants =
            if let Login::Granted(grants) = login { Some(grants.clone()) } else { None };
        loop {
            let changed = async { grants.as_mut()?.changed().await.ok() };
            tokio::select! {
                Some(()) = changed => {}
                () = sleep(TOKEN_RENEWAL) => {}
            }
            if let Err(error) = self.sign_in(login).await {
                self.cx.log(&error.to_string());
            }
        }
    }

    /// Keeps the stored log and the note up to date.
    async fn publish(&self, mut over: watch::Receiver<bool>) {
        let (mut stored, mut notes) = (0, self.cx.note.subscribe());
        loop {
            let pause = PUBLISH_EVERY + Duration::from_secs((stored / LOG_BYTES_PER_SECOND) as u64);
            if timeout(pause, over.wait_for(|over| *over)).await.is_ok() {
                return;
            }
            let length = self.cx.log.len();
            if length != stored && self.store_log().await.is_ok() {
                stored = length;
            }
            // Before the verdict, a note would take the place of the plan.
            if self.applying.load(Ordering::Relaxed) && notes.has_changed().unwrap_or(false) {
                let note = notes.borrow_and_update().clone();
                if let Some(note) = note {
                    _ = self.report(Report::Note(note)).await;
                }
            }
        }
    }

    async fn store_log(&self) -> Result<()> {
        self.cx.store.put(&self.cx.order.places.log, self.cx.log.whole().into_bytes()).await
    }

    async fn report(&self, mut report: Report) -> Result<()> {
        masking::mask(&mut report, &self.cx.log.masker());
        self.cx.store.put(&self.mailbox.report(), report.to_bytes()).await
    }

    async fn finish(&self, worked: Result<Report>) -> Result<()> {
        let interruption = *self.cx.interruption.borrow();
        let report = worked.unwrap_or_else(|error| {
            let cause = match (error, interruption) {
                (Error::Failed(cause), _) => cause,
                (Error::Interrupted, Some(Interruption::TimedOut)) => {
                    "The job ran out of time and was interrupted. The installation's \
                     OperationTimeoutMinutes sets the limit."
                        .to_owned()
                }
                (Error::Interrupted, _) => return self.ended(Ending::Stopped),
            };
            self.cx.log(&format!("\x1b[31m{}\x1b[0m", cause.lines().next().unwrap_or_default()));
            self.ended(Ending::Failed(cause))
        });
        // The report matters more than the log.
        _ = self.store_log().await;
        for _ in 1..REPORT_ATTEMPTS {
            if self.report(report.clone()).await.is_ok() {
                return Ok(());
            }
            sleep(Duration::from_secs(5)).await;
        }
        self.report(report).await
    }
}
