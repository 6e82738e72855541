//! The runs of branches and of open requests.

use askama::Template;
use stackhook_domain::report::{Standing, Summary, Voice, totals};
use stackhook_driver::console::{self, Life, RunName, RunView};

use crate::failure::Result;
use crate::frame::{Page, Tab};
use crate::parts::{Badge, Link, Tone, counted};
use crate::visit::Visit;

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    branches: Vec<Row>,
    requests: Vec<Row>,
}

struct Row {
    run: Link,
    commit: Link,
    /// For a request: who wants it where.
    about: String,
    gist: Gist,
}

/// A run in a word and a line.
pub(super) struct Gist {
    pub badge: Badge,
    pub line: String,
    pub moving: bool,
}

impl Gist {
    pub(super) fn of(run: &RunView, voice: &Voice) -> Self {
        let still = |tone, word, line: &str| Self {
            badge: Badge { tone, word },
            line: line.to_owned(),
            moving: false,
        };
        let is_branch = matches!(run.name, RunName::Branch(_));
        match run.life {
            Life::Merged => return still(Tone::Note, "merged", "Its branch applies it"),
            Life::Closed => return still(Tone::Idle, "closed", "Closed without merging"),
            Life::Surveying => {
                return Self {
                    moving: true,
                    ..still(Tone::Busy, "running", "Looking at the targets")
                };
            }
            Life::Uninvited => {
                return still(Tone::Idle, "not planned", "From a fork: a member asks for its plan");
            }
            Life::Open if !run.problems.is_empty() => {
                return still(Tone::Bad, "failed", &counted(run.problems.len(), "error"));
            }
            Life::Open if run.lines.is_empty() && is_branch => {
                return still(Tone::Good, "live", "Every instance is as the branch says");
            }
            Life::Open if run.lines.is_empty() => {
                return still(Tone::Good, "planned", "No stack is affected");
            }
            Life::Open => {}
        }
        let rows: Vec<_> = run.lines.iter().map(|line| line.row.clone()).collect();
        let standing = Summary::of(&rows, voice).standing;
        let plans: Vec<_> = rows.iter().filter_map(|row| row.plan.as_ref()).collect();
        let mut line = counted(rows.len(), "instance");
        line.extend((!plans.is_empty()).then(|| format!(": {}", totals(plans))));
        let badge = match standing {
            Standing::Succeeded => (Tone::Good, if is_branch { "live" } else { "planned" }).into(),
            standing => standing.into(),
        };
        Self { badge, line, moving: standing == Standing::Moving }
    }
}

pub(crate) async fn show(visit: Visit) -> Result<Page> {
    let mut page = Runs { branches: Vec::new(), requests: Vec::new() };
    for run in console::runs(visit.platform(), &visit.repo).await? {
        let row = Row {
            run: visit.run_link(&run.name),
            commit: visit.commit_link(&run.head),
            about: run.author.iter().map(|by| format!("by {by}, into {}", run.branch)).collect(),
            gist: Gist::of(&run, &visit.voice()),
        };
        match run.name {
            RunName::Branch(_) => page.branches.push(row),
            RunName::Request(_) => page.requests.push(row),
        }
    }
    let live = page.branches.iter().chain(&page.requests).any(|row| row.gist.moving);
    visit.frame("Runs", Tab::Runs).await?.live(live).around(&page)
}
