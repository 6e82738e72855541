//! The person at the terminal: progress, the question, and Ctrl-C. All of it is on standard error.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;
use indicatif::{ProgressBar, ProgressStyle};
use stackhook_domain::ids::InstanceId;
use stackhook_domain::report::text::cut;
use stackhook_domain::report::{Stage, Voice, Wait};
use stackhook_driver::work_tree::Terminal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use super::report::style_of;
use crate::output::{self, printable};

/// The exit status after an interruption, as shells give it.
pub(super) const INTERRUPTED: u8 = 130;
/// How many of the instances that are under way are listed below the bar.
const LISTED: usize = 12;
const LONGEST_LINE: usize = 160;
const TICK: Duration = Duration::from_millis(100);

pub(crate) struct Screen {
    interrupted: watch::Sender<bool>,
    board: Mutex<Board>,
}

#[derive(Default)]
struct Board {
    /// `None` where there is no terminal to draw on.
    bar: Option<ProgressBar>,
    /// Since when each has been under way, and what was last said of it.
    moving: BTreeMap<InstanceId, (Instant, String)>,
    over: BTreeSet<InstanceId>,
}

/// Progress is shown until this is dropped.
pub(crate) struct Progress<'a>(&'a Screen);

impl Screen {
    /// From here on, a first signal asks for an orderly stop and a second ends the process.
    pub(super) fn open() -> Result<Arc<Self>> {
        let screen =
            Arc::new(Self { interrupted: watch::Sender::new(false), board: Mutex::default() });
        let listen = |kind| signal(kind).context("cannot listen for signals");
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let (mut hangup, listener) = (listen(SignalKind::hangup())?, Arc::clone(&screen));
        tokio::spawn(async move {
            loop {
                // A closing terminal may hang up twice, and nobody is there to insist.
                let insists = tokio::select! {
                    _ = interrupt.recv() => true,
                    _ = terminate.recv() => true,
                    _ = hangup.recv() => false,
                };
                if !listener.interrupted.send_replace(true) {
                    listener
                        .board()
                        .say("Stopping, and cleaning up. Press Ctrl-C again to leave at once.");
                } else if insists {
                    std::process::exit(INTERRUPTED.into());
                }
            }
        });
        Ok(screen)
    }

    pub(crate) fn terminal(self: &Arc<Self>) -> Arc<dyn Terminal> {
        Arc::clone(self) as _
    }

    /// Starts to show the progress of `total` instances.
    pub(crate) fn progress(&self, doing: &'static str, total: usize) -> Progress<'_> {
        let style = ProgressStyle::with_template("{spinner} {prefix} {pos}/{len} ({elapsed}){msg}");
        let bar = ProgressBar::new(total as u64).with_prefix(doing);
        let bar = style.ok().filter(|_| !bar.is_hidden()).map(|style| bar.with_style(style));
        bar.iter().for_each(|bar| bar.enable_steady_tick(TICK));
        *self.board() = Board { bar, ..Board::default() };
        Progress(self)
    }

    /// Whether the answer is yes.
    pub(crate) async fn ask(&self, question: &str) -> bool {
        output::tell(&format!("\n{question} [y/N] "));
        let (answered, answer) = oneshot::channel();
        // The runtime would wait for a thread of its own that is still reading.
        std::thread::spawn(move || answered.send(std::io::stdin().lines().next()));
        tokio::select! {
            biased;
            () = self.interrupted() => false,
            answer = answer => {
                let answer = answer.ok().flatten().and_then(Result::ok).unwrap_or_default();
                ["y", "yes"].iter().any(|word| answer.trim().eq_ignore_ascii_case(word))
            }
        }
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if let Some(bar) = self.0.board().bar.take() {
            bar.finish_and_clear();
        }
    }
}

#[async_trait]
impl Terminal for Screen {
    fn show(&self, instance: &InstanceId, stage: &Stage) {
        if matches!(stage, Stage::Waiting(Wait::Turn | Wait::Instance(_) | Wait::Target(_))) {
            return;
        }
        let words = stage.describe(str::to_owned, &Voice::default());
        let line = cut(&printable(&format!("{}: {words}", instance.label())), LONGEST_LINE);
        match stage.is_good() || stage.is_bad() {
            true => self.board().end(instance, stage, &line),
            false => self.board().go_on(instance, line),
        }
    }

    fn is_interrupted(&self) -> bool {
        *self.interrupted.borrow()
    }

    async fn interrupted(&self) {
        _ = self.interrupted.subscribe().wait_for(|interrupted| *interrupted).await;
    }
}

impl Board {
    fn go_on(&mut self, instance: &InstanceId, line: String) {
        let (_, said) =
            self.moving.entry(instance.clone()).or_insert_with(|| (Instant::now(), String::new()));
        if *said != line {
            said.clone_from(&line);
            match self.bar {
                Some(_) => self.redraw(),
                None => self.say(&line),
            }
        }
    }

    fn end(&mut self, instance: &InstanceId, stage: &Stage, line: &str) {
        if !self.over.insert(instance.clone()) {
            return;
        }
        let took = self.moving.remove(instance).map(|(since, _)| since.elapsed().as_secs_f32());
        self.redraw();
        // Of thousands that need nothing, the summary gives the number.
        if took.is_some() || *stage != Stage::UpToDate {
            let (style, took) = (style_of(stage), took.map(|took| format!(" ({took:.1} s)")));
            self.say(&format!("{style}{line}{style:#}{}", took.unwrap_or_default()));
        }
    }

    fn redraw(&self) {
        let Some(bar) = &self.bar else { return };
        let listed = self.moving.values().take(LISTED).map(|(_, line)| format!("\n  {line}"));
        let more = self.moving.len().checked_sub(LISTED).filter(|more| *more > 0);
        bar.set_message(
            listed.chain(more.map(|more| format!("\n  and {more} more"))).collect::<String>(),
        );
        bar.set_position(self.over.len() as u64);
    }

    fn say(&self, line: &str) {
        let say = || output::tell(&format!("{line}\n"));
        match &self.bar {
            Some(bar) => bar.suspend(say),
            None => say(),
        }
    }
}
