//! `stackhook doctor`

mod forge;
mod queues;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anstyle::AnsiColor;
use anyhow::Result;
use serde::Serialize;
use stackhook_domain::report::text::count;

use crate::installation::{Choice, block_on};
use crate::output::{self, printable};
use crate::setup::Link;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print an array of {check, subject, state, detail, fix}
    #[arg(long)]
    json: bool,
    /// How long a function or a test hook may take
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    timeout: u64,
    #[command(flatten)]
    choice: Choice,
}

/// What one look showed.
#[derive(Serialize)]
struct Finding {
    /// One of a few words that scripts can rely on.
    check: &'static str,
    /// The queue or the account, where a check is made of several.
    subject: Option<String>,
    state: State,
    detail: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Ok,
    Fault,
    /// It could not be checked.
    Unknown,
}

impl Finding {
    fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self { check, subject: None, state: State::Ok, detail: detail.into(), fix: None }
    }

    fn fault(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state: State::Fault, fix: Some(fix.into()), ..Self::ok(check, detail) }
    }

    fn unknown(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state: State::Unknown, ..Self::fault(check, detail, fix) }
    }

    fn about(self, subject: &str) -> Self {
        Self { subject: Some(subject.to_owned()), ..self }
    }

    fn lines(&self) -> String {
        let (word, colour) = match self.state {
            State::Ok => ("ok", AnsiColor::Green),
            State::Fault => ("FAULT", AnsiColor::Red),
            State::Unknown => ("unknown", AnsiColor::Yellow),
        };
        let style = colour.on_default().bold();
        let subject = self.subject.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
        let name = self.check.replace('_', " ");
        let line = printable(&format!("{name}{subject}: {}", self.detail));
        let fix = self.fix.iter().map(|fix| format!("{:9}fix: {}\n", "", printable(fix)));
        format!("{style}{word:9}{style:#}{line}\n{}", fix.collect::<String>())
    }
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let findings = block_on(examine(dir, options))?;
    let number = |state| findings.iter().filter(|finding| finding.state == state).count();
    let (faults, unknown) = (number(State::Fault), number(State::Unknown));
    if options.json {
        output::json(&findings)?;
    } else {
        let verdict = match (faults, unknown) {
            (0, 0) => "All is in order.".to_owned(),
            (0, _) => {
                format!("No fault was found; {} could not be made.", count(unknown, "check"))
            }
            _ => format!("Found {}.", count(faults, "fault")),
        };
        let lines: String = findings.iter().map(Finding::lines).collect();
        output::print(&format!("{lines}\n{verdict}\n"))?;
    }
    Ok(if faults > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The findings, in the order in which a change meets the parts.
async fn examine(dir: &Path, options: &Options) -> Result<Vec<Finding>> {
    let link = Link::find(dir, &options.choice).await?;
    let (platform, patience) = (link.installed.platform()?, Duration::from_secs(options.timeout));
    if let Err(refusal) = link.installed.ensure_serves(&link.repo) {
        let fix = format!("Deploy it again, with {} added to Repositories.", link.repo);
        return Ok(vec![Finding::fault("installation", refusal.to_string(), fix)]);
    }
    let (stack, home) = (link.installed.stack_name(), &link.installed.home);
    let served = format!("{stack} in {}, {} serves {}", home.account, home.region, link.repo);
    let mut findings = vec![Finding::ok("installation", served)];

    if !options.json {
        output::note("asking the functions and the forge");
    }
    // With --repo, the folder may be a clone of any other.
    let work_tree = options.choice.repo.is_none().then_some(dir);
    let inside = queues::examine(&link, &platform, work_tree, patience).await;
    findings.extend(forge::examine(&link, &platform, inside.dispatch_answers, patience).await?);
    findings.extend(inside.findings);
    Ok(findings)
}

/// Asks until there is an answer, or `patience` has run out.
async fn eventually<T>(
    patience: Duration,
    ask: impl AsyncFn() -> Result<Option<T>, stackhook_driver::Error>,
) -> Result<Option<T>, stackhook_driver::Error> {
    let start = std::time::Instant::now();
    loop {
        let answer = ask().await?;
        if answer.is_some() || start.elapsed() >= patience {
            return Ok(answer);
        }
        let pause = (start.elapsed() / 4).clamp(Duration::from_millis(100), Duration::from_secs(1));
        tokio::time::sleep(pause).await;
    }
}
