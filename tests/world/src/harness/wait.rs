//! Waiting for a condition, and explaining why it did not come.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{MAIN, Repo, World};

const LOG_LINES: usize = 60;

/// Asks `probe` until it has an answer or `patience` is used up.
async fn poll<T, F>(patience: Duration, probe: impl Fn() -> F) -> Result<Option<T>>
where
    F: Future<Output = Result<Option<T>>>,
{
    let started = Instant::now();
    loop {
        let found = probe().await?;
        if found.is_some() || started.elapsed() > patience {
            return Ok(found);
        }
        // In step with the time waited, so that a measurement is off by a few percent at most.
        let pause = started.elapsed() / 25;
        tokio::time::sleep(pause.clamp(Duration::from_millis(50), Duration::from_secs(1))).await;
    }
}

impl World {
    /// Waits until `probe` finds something. `what` names it in the error.
    pub async fn wait_for<T, F>(&self, what: &str, probe: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        match poll(self.patience, probe).await? {
            Some(found) => Ok(found),
            None => bail!("waited in vain for {what}\n{}", self.log_excerpt("")),
        }
    }

    /// The last log lines that have `subject`, and the last that report trouble.
    fn log_excerpt(&self, subject: &str) -> String {
        let (about, rest): (Vec<_>, Vec<_>) =
            self.logs().into_iter().partition(|line| line.contains(subject));
        let is_trouble =
            |line: &String| ["WARN", "ERROR", "panicked"].iter().any(|word| line.contains(word));
        let trouble: Vec<_> = rest.into_iter().filter(is_trouble).collect();
        let last = |lines: &[String]| lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
        format!("--- log\n{}\n--- other trouble in the log\n{}", last(&about), last(&trouble))
    }
}

impl Repo {
    /// Waits until `probe` finds something. `what` names it in the error.
    pub async fn wait_for<T, F>(&self, what: &str, probe: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        match poll(self.world.patience, probe).await? {
            Some(found) => Ok(found),
            None => bail!("waited in vain for {what}\n{}", self.evidence().await),
        }
    }

    /// Waits until `probe` is true. `what` names it in the error.
    pub async fn wait_until<F>(&self, what: &str, probe: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<bool>>,
    {
        self.wait_for(what, || async { Ok(probe().await?.then_some(())) }).await
    }

    /// Its comments, issues, statuses, hooks and log lines, to explain a failure.
    pub async fn evidence(&self) -> String {
        let mut text = String::new();
        if let Err(error) = self.describe(&mut text).await {
            text += &format!("--- could not read more from the forge: {error:#}\n");
        }
        text + &self.world.log_excerpt(self.name())
    }

    async fn describe(&self, text: &mut String) -> Result<()> {
        let mut threads = self.request_threads().await?;
        for issue in self.issues().await? {
            let state = if issue.open { "open" } else { "closed" };
            writeln!(text, "--- {state} issue {}: {}\n{}", issue.number, issue.title, issue.body)?;
            threads.push((*issue).clone());
        }
        for thread in threads {
            for comment in thread.comments().await? {
                writeln!(text, "--- {} on {}\n{}", comment.author, thread.number, comment.body)?;
            }
        }
        writeln!(text, "--- statuses")?;
        let hooks = self.hooks().await?;
        let mut commits = vec![self.head(MAIN).await?];
        commits.extend(hooks.iter().rev().filter_map(|hook| hook.after.clone()).take(10));
        commits.retain(|commit| commit.bytes().any(|digit| digit != b'0'));
        commits.dedup();
        for commit in commits {
            writeln!(text, "{commit}: {:?}", self.statuses(&commit).await?)?;
        }
        let hooks = hooks.iter().map(|hook| format!("{} {:?}", hook.event, hook.answers));
        Ok(writeln!(text, "--- hooks\n{}", hooks.collect::<Vec<_>>().join(", "))?)
    }
}
