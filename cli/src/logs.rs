//! `stackhook logs`

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use stackhook_domain::problem::is_invisible;
use stackhook_domain::report::Voice;
use stackhook_driver::history::{self, Log, LogState, Verdict};

use crate::installation::{Choice, Installation, block_on};
use crate::output::{self, printable};

const FIRST_POLL: Duration = Duration::from_millis(200);
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// The exit code of `--follow` for a run that did not succeed.
const UNSUCCESSFUL: u8 = 3;
const ESCAPE: char = '\u{1b}';

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A run or its role session; or a stack, for its present or last apply
    #[arg(value_name = "RUN|STACK")]
    subject: String,
    /// Go on until the run ends, and exit with 3 unless it succeeds
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    choice: Choice,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    block_on(async {
        let Installation { platform, repo, voice, .. } =
            &Installation::find(dir, &options.choice).await?;
        let run = history::locate(platform, repo, &options.subject).await?;
        let run = run.map_err(|refusal| anyhow!(refusal))?;
        let (mut printed, mut told, mut pause) = (0, None, FIRST_POLL);
        loop {
            let Log { instance, state, events, tool } = history::log(platform, repo, run).await?;
            let is_last = !options.follow || matches!(state, LogState::Ended(..));
            output::print(&coloured_text(next_lines(&tool, &mut printed, is_last)))?;
            output::print(&events.iter().map(|line| printable(line) + "\n").collect::<String>())?;
            if told.as_ref() != Some(&state) {
                let name = instance.map(|id| format!(" of {}", id.label())).unwrap_or_default();
                output::note(&format!("run {}{name}: {}", run.id(), words(&state, voice)));
            }
            match state {
                LogState::Ended(Verdict::Failed | Verdict::Cancelled, _) if options.follow => {
                    return Ok(ExitCode::from(UNSUCCESSFUL));
                }
                _ if is_last => return Ok(ExitCode::SUCCESS),
                state => told = Some(state),
            }
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.5).min(LONGEST_POLL);
        }
    })
}

fn words(state: &LogState, voice: &Voice) -> String {
    match state {
        LogState::Running(stage) => stage.describe(str::to_owned, voice),
        LogState::Ended(verdict, None) => verdict.word().to_owned(),
        LogState::Ended(verdict, Some(remark)) => format!("{}: {remark}", verdict.word()),
    }
}

/// What follows the first `printed` bytes. Until the last read, only whole lines count, so that no
/// character or colour is cut in two.
fn next_lines<'a>(log: &'a [u8], printed: &mut usize, is_last: bool) -> &'a [u8] {
    // A log that has shrunk was started afresh.
    let start = if *printed > log.len() { 0 } else { *printed };
    let whole_lines = log.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    *printed = if is_last { log.len() } else { whole_lines.max(start) };
    log.get(start..*printed).unwrap_or_default()
}

/// A tool's output with its colours, and without all else that could steer a terminal.
fn coloured_text(output: &[u8]) -> String {
    let (output, mut text) = (String::from_utf8_lossy(output), String::new());
    let mut rest = output.chars().peekable();
    let mut coloured = false;
    while let Some(c) = rest.next() {
        match c {
            ESCAPE if rest.next_if_eq(&'[').is_some() => {
                let is_parameter = |c: &char| (' '..='?').contains(c);
                let parameters: String =
                    std::iter::from_fn(|| rest.next_if(is_parameter)).collect();
                let is_colour = parameters.chars().all(|c| c.is_ascii_digit() || c == ';');
                if rest.next_if(|c| ('@'..='~').contains(c)) == Some('m') && is_colour {
                    text += &format!("{ESCAPE}[{parameters}m");
                    coloured = true;
                }
            }
            '\r' if rest.peek() == Some(&'\n') => {}
            '\r' | '\n' => text.push('\n'),
            '\t' => text.push(c),
            _ if is_invisible(c) => text.push(char::REPLACEMENT_CHARACTER),
            _ => text.push(c),
        }
    }
    let ending = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    text + ending + if coloured { "\u{1b}[0m" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_stay_and_other_control_codes_go() {
        let output = b"\x1b[1;32m+ ok\x1b[0m\r\n\x1b[2J\x1b[>4;2m\x1b]0;title\x07a\tb\xff";
        let expected = "\x1b[1;32m+ ok\x1b[0m\n\u{fffd}]0;title\u{fffd}a\tb\u{fffd}\n\x1b[0m";
        assert_eq!(coloured_text(output), expected);
        assert_eq!(coloured_text(b""), "");
    }

    #[test]
    fn a_growing_log_is_printed_once_and_in_whole_lines() {
        let mut printed = 0;
        let reads = [("a\nb", false), ("a\nb", false), ("a\nbc\nd", false), ("a\nbc\nde", true)];
        let shown = reads.map(|(log, last)| next_lines(log.as_bytes(), &mut printed, last));
        assert_eq!(shown, ["a\n", "", "bc\n", "de"].map(str::as_bytes));
        assert_eq!(next_lines(b"new\n", &mut printed, false), b"new\n");
    }
}
