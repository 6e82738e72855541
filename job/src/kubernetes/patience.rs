//! Waits for a cluster, for a limited time.

use std::time::{Duration, Instant};

use crate::clock::Polling;
use crate::context::Context;
use crate::tool::{Error, Result};

/// How many objects a failure names.
const NAMED: usize = 20;

/// One wait. Its time starts when the first look has found something lacking.
pub(super) struct Patience<'a> {
    cx: &'a Context,
    limit: Duration,
    began: Option<Instant>,
    polling: Polling,
    told: String,
}

impl<'a> Patience<'a> {
    pub(super) fn new(cx: &'a Context, seconds: u64) -> Self {
        let limit = Duration::from_secs(seconds);
        Self { cx, limit, began: None, polling: Polling::new(), told: String::new() }
    }

    /// Pauses before the next look, or gives up. `lacking` has a line for each object.
    pub(super) async fn wait(&mut self, lacking: &[String]) -> Result<()> {
        if self.began.get_or_insert_with(Instant::now).elapsed() > self.limit {
            let lines: String = lacking.iter().take(NAMED).map(|it| format!("\n- {it}")).collect();
            return Err(Error::Failed(format!(
                "After {} seconds, the `health_timeout`, {} not ready:{lines}",
                self.limit.as_secs(),
                if lacking.len() == 1 {
                    "this is".into()
                } else {
                    format!("these {} are", lacking.len())
                },
            )));
        }
        let note = match lacking {
            [first, rest @ ..] if !rest.is_empty() => {
                format!("waiting for {first}, and for {} more", rest.len())
            }
            _ => format!("waiting for {}", lacking.concat()),
        };
        if note != self.told {
            self.cx.log(&note);
            self.cx.note(&note);
            self.told = note;
        }
        self.polling.wait().await;
        self.cx.go_on()
    }
}
