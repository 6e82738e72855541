//! Runs a program with a masked log, and interrupts it so that it can save its state.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Child;

use crate::clock;
use crate::context::Context;
use crate::log::plain;
use crate::tool::{Doing, Error, Result};

/// How much of what a failed command printed goes into the cause.
const CAUSE_LINES: usize = 40;
/// How long a job that changes nothing waits for an interrupted command.
const READER_GRACE: Duration = Duration::from_secs(10);
/// How long output is awaited from processes that a command left running.
const STRAGGLERS: Duration = Duration::from_secs(2);

/// A program to run. Its arguments are shown in the log, masked.
#[must_use]
pub(crate) struct Command<'a> {
    cx: &'a Context,
    inner: tokio::process::Command,
    name: String,
    quiet: bool,
    regardless: bool,
    unlogged_from: Option<&'a str>,
}

/// What a program that ran to its end printed. It is not masked.
#[derive(Clone, Debug, Default)]
pub(crate) struct Output {
    name: String,
    /// Its exit code.
    pub(crate) code: i32,
    /// Its standard output.
    pub(crate) stdout: Vec<u8>,
    /// Its standard error.
    pub(crate) stderr: Vec<u8>,
}

impl Output {
    /// Itself if the code is 0, and otherwise [`Output::failure`].
    pub(crate) fn success(self) -> Result<Self> {
        if self.code == 0 { Ok(self) } else { Err(self.failure()) }
    }

    /// An error with the last lines of its standard error, without colour.
    fn failure(&self) -> Error {
        let text = plain(&String::from_utf8_lossy(&self.stderr));
        let lines: Vec<&str> = text.trim().lines().collect();
        let last = lines.get(lines.len().saturating_sub(CAUSE_LINES)..).unwrap_or_default();
        let said = if last.is_empty() { ".".to_owned() } else { format!(":\n{}", last.join("\n")) };
        Error::Failed(format!("`{}` ended with code {}{said}", self.name, self.code))
    }
}

impl<'a> Command<'a> {
    pub(crate) fn new(cx: &'a Context, program: &OsStr) -> Self {
        let mut inner = tokio::process::Command::new(program);
        inner.env_clear().envs(&cx.env).current_dir(cx.folder());
        inner.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        inner.process_group(0).kill_on_drop(true);
        let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy().into_owned();
        Self { cx, inner, name, quiet: false, regardless: false, unlogged_from: None }
    }

    /// Adds an argument.
    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.inner.arg(argument);
        self
    }

    /// Adds arguments.
    pub(crate) fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(arguments);
        self
    }

    /// Sets variables.
    pub(crate) fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.inner.envs(variables);
        self
    }

    /// Runs it in `folder`.
    pub(crate) fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.inner.current_dir(folder);
        self
    }

    /// Keeps the command and all that it prints out of the log.
    pub(crate) fn quiet(mut self) -> Self {
        self.quiet = true;
        self
    }

    /// Keeps its standard output out of the log from the line that is `heading`, colours aside.
    pub(crate) fn log_until(mut self, heading: &'a str) -> Self {
        self.unlogged_from = Some(heading);
        self
    }

    /// Runs it to its end even if the job is interrupted, as when it saves state.
    pub(crate) fn regardless(mut self) -> Self {
        self.regardless = true;
        self
    }

    /// Runs it, with all that it prints in the log. Any exit code is `Ok`, except that one other
    /// than 0 after an interruption is [`Error::Interrupted`].
    pub(crate) async fn run(self) -> Result<Output> {
        self.execute(true).await
    }

    /// Like [`Command::run`], but its standard output stays out of the log: it may hold secrets.
    pub(crate) async fn capture(self) -> Result<Output> {
        self.execute(false).await
    }

    async fn execute(mut self, log_stdout: bool) -> Result<Output> {
        let (cx, name) = (self.cx, self.name);
        if !self.regardless {
            cx.go_on()?;
        }
        if !self.quiet {
            let arguments = self.inner.as_std().get_args().map(OsStr::to_string_lossy);
            let line = arguments.fold(name.clone(), |line, argument| line + " " + &argument);
            cx.log(&format!("\x1b[1m$ {line}\x1b[0m"));
        }
        let mut child = self.inner.spawn().doing(&format!("start `{name}`"))?;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = {
            let logged = (!self.quiet).then_some(cx);
            let mut reading = std::pin::pin!(futures::future::join(
                read(
                    child.stdout.take(),
                    &mut stdout,
                    logged.filter(|_| log_stdout),
                    self.unlogged_from
                ),
                read(child.stderr.take(), &mut stderr, logged, None),
            ));
            let mut ending = std::pin::pin!(wait(cx, &mut child, self.regardless));
            tokio::select! {
                _ = &mut reading => ending.await,
                status = &mut ending => {
                    _ = tokio::time::timeout(STRAGGLERS, reading).await;
                    status
                }
            }
        };
        let status = status.doing(&format!("wait for `{name}`"))?;
        // A shell in between reports a killed child as 137.
        cx.killed.fetch_or(matches!(status.code(), None | Some(137)), Ordering::Relaxed);
        if !status.success() && !self.regardless {
            cx.go_on()?;
        }
        let code = status.code().ok_or_else(|| {
            Error::Failed(format!("`{name}` was killed ({status}). It may have run out of memory."))
        })?;
        Ok(Output { name, code, stdout, stderr })
    }
}

/// Whole lines go to the log, so that a secret is never split between two writes.
async fn read(
    pipe: Option<impl AsyncRead + Unpin>,
    all: &mut Vec<u8>,
    log: Option<&Context>,
    unlogged_from: Option<&str>,
) {
    let Some(mut pipe) = pipe.map(BufReader::new) else { return };
    while let Some(cx) = log {
        let start = all.len();
        if !matches!(pipe.read_until(b'\n', all).await, Ok(1..)) {
            return;
        }
        let line = String::from_utf8_lossy(all.get(start..).unwrap_or_default());
        if unlogged_from.is_some_and(|heading| plain(&line).trim() == heading) {
            break;
        }
        cx.log(&line);
    }
    _ = pipe.read_to_end(all).await;
}

/// One SIGINT asks a tool to stop in order. A second would make it drop its state.
async fn wait(cx: &Context, child: &mut Child, regardless: bool) -> std::io::Result<ExitStatus> {
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let signal = |signal| _ = group.map(|group| kill_process_group(group, signal));
    let mut grace = Duration::MAX;
    if !regardless {
        tokio::select! {
            status = child.wait() => return status,
            () = cx.interrupted() => signal(Signal::INT),
        }
        if !cx.order.purpose.writes() {
            grace = READER_GRACE;
        }
    }
    let left = cx.order.kill_at.since(clock::now()).min(grace);
    if let Ok(status) = tokio::time::timeout(left, child.wait()).await {
        return status;
    }
    signal(Signal::KILL);
    child.wait().await
}
