//! `stackhook drift`

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use stackhook_domain::drift::{Change, Drift};
use stackhook_domain::ids::InstanceId;
use stackhook_domain::plan::Value;
use stackhook_domain::report::Voice;
use stackhook_domain::report::drift::Finding;
use stackhook_domain::report::text::count;
use stackhook_driver::operator::{self, ScanProgress};

use crate::installation::{Choice, Installation, block_on};
use crate::output;

const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(3);
const NEWS_PAUSE: Duration = Duration::from_secs(2);
/// The exit code for drift, so that a script can tell it from a failure.
const DRIFTED: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print an array of the instances that have drifted or were not wholly checked
    #[arg(long)]
    json: bool,
    /// Stop waiting after this long; the scan goes on
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    timeout: u64,
    #[command(flatten)]
    choice: Choice,
}

/// What a scan says of an instance that is not simply in order.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Drifted,
    Failed,
    /// No drift was found, and some resources could not be checked.
    Partial,
}

impl Verdict {
    pub(crate) fn of(finding: &Finding) -> Self {
        match &finding.result {
            Err(_) => Self::Failed,
            Ok(drift) if drift.resources.is_empty() => Self::Partial,
            Ok(_) => Self::Drifted,
        }
    }

    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Drifted => "drifted",
            Self::Failed => "could not be checked for drift",
            Self::Partial => "partly checked",
        }
    }
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    target: &'a str,
    state: Verdict,
    differences: Vec<Difference<'a>>,
    unchecked: &'a [String],
    error: Option<&'a str>,
    /// Under `drift: heal`, why the drift is still there.
    heal: Option<String>,
}

#[derive(Serialize)]
struct Difference<'a> {
    resource: &'a str,
    #[serde(rename = "type")]
    resource_type: &'a str,
    change: &'static str,
    property: Option<&'a str>,
    expected: Option<&'a str>,
    actual: Option<&'a str>,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let ((checked, findings, healed), voice) = block_on(async {
        let installation = Installation::find(dir, &options.choice).await?;
        Ok((scan(&installation, options).await?, installation.voice))
    })?;
    let rows: Vec<_> = findings.iter().map(|finding| Row::of(finding, &voice)).collect();
    let number = |verdict| rows.iter().filter(|row| row.state == verdict).count();
    let (drifted, failed) = (number(Verdict::Drifted), number(Verdict::Failed));
    if options.json {
        output::json(&rows)?;
    } else {
        let cells: Vec<_> = rows.iter().flat_map(Row::cells).collect();
        if !cells.is_empty() {
            output::table(
                ["STACK", "TARGET", "RESOURCE", "PROPERTY", "EXPECTED", "ACTUAL"],
                &cells,
            )?;
        }
        let found = match (drifted, healed.len()) {
            (0, 0) => "no drift".to_owned(),
            (0, healed) => format!("no drift left, {healed} healed"),
            (_, 0) => format!("{drifted} drifted"),
            (_, healed) => format!("{drifted} drifted, {healed} healed"),
        };
        output::print(&format!("Checked {}: {found}.\n", count(checked, "instance")))?;
    }
    healed.iter().for_each(|instance| output::note(&format!("healed {}", instance.label())));
    for (finding, row) in findings.iter().zip(&rows) {
        let name = finding.instance.label();
        if let Some(heal) = &row.heal {
            output::note(&format!("{name}: {heal}"));
        }
        if let Some(cause) = row.error {
            output::note(&format!("{name} could not be checked: {cause}"));
        } else if !row.unchecked.is_empty() {
            output::note(&format!("in {name}, not checked: {}", row.unchecked.join(", ")));
        }
    }
    ensure!(drifted > 0 || failed == 0, "{} could not be checked", count(failed, "instance"));
    Ok(if drifted > 0 { ExitCode::from(DRIFTED) } else { ExitCode::SUCCESS })
}

/// Starts a scan and waits for it. Gives how many instances it checked, what it found, and
/// what it healed.
async fn scan(
    installation: &Installation,
    options: &Options,
) -> Result<(usize, Vec<Finding>, Vec<InstanceId>)> {
    installation.branches().await?;
    let Installation { platform, repo, .. } = installation;
    let ticket = operator::start_scan(platform, repo).await?;
    let (start, mut pause) = (Instant::now(), FIRST_POLL);
    let mut told = (start, None);
    loop {
        let (checked, left) = match operator::scan_progress(platform, repo, ticket).await? {
            ScanProgress::Ended { checked, findings, healed } => {
                return Ok((checked, findings, healed));
            }
            ScanProgress::Running { checked, left } => (checked, left),
        };
        ensure!(
            start.elapsed().as_secs() < options.timeout,
            "the scan has not ended after {} s; it goes on, and `stackhook status` will show what \
             it finds",
            options.timeout
        );
        if told.0.elapsed() >= NEWS_PAUSE && told.1 != Some((checked, left)) {
            output::note(&format!("scanning {repo}: {checked} checked, {left} to go"));
            told = (Instant::now(), Some((checked, left)));
        }
        tokio::time::sleep(pause).await;
        pause = pause.mul_f32(1.5).min(LONGEST_POLL);
    }
}

impl<'a> Row<'a> {
    fn of(finding: &'a Finding, voice: &Voice) -> Self {
        let drift = finding.result.as_ref().ok();
        Self {
            name: finding.instance.stack(),
            target: finding.instance.target(),
            state: Verdict::of(finding),
            differences: drift.map(differences).unwrap_or_default(),
            unchecked: drift.map_or(&[], |drift| &drift.unchecked),
            error: finding.result.as_ref().err().map(String::as_str),
            heal: finding.heal.as_ref().map(|heal| heal.describe(str::to_owned, voice)),
        }
    }

    fn cells(&self) -> impl Iterator<Item = [String; 6]> {
        self.differences.iter().map(|it| {
            let [property, expected, actual] = match it.property {
                Some(path) => [path, it.expected.unwrap_or("-"), it.actual.unwrap_or("-")],
                None => ["-", "-", it.change],
            };
            [self.name, self.target, it.resource, property, expected, actual].map(str::to_owned)
        })
    }
}

fn differences(drift: &Drift) -> Vec<Difference<'_>> {
    let mut differences = Vec::new();
    for resource in &drift.resources {
        let whole = |change| Difference {
            resource: &resource.name,
            resource_type: &resource.resource_type,
            change,
            property: None,
            expected: None,
            actual: None,
        };
        match &resource.change {
            Change::Deleted => differences.push(whole("deleted")),
            Change::Modified(properties) if properties.is_empty() => {
                differences.push(whole("modified"));
            }
            Change::Modified(properties) => {
                differences.extend(properties.iter().map(|property| Difference {
                    property: Some(&property.path),
                    expected: text(&property.expected),
                    actual: text(&property.actual),
                    ..whole("modified")
                }));
            }
        }
    }
    differences
}

fn text(value: &Value) -> Option<&str> {
    match value {
        Value::Absent => None,
        Value::Text(text) => Some(text),
        Value::Hidden => Some("(hidden)"),
        Value::Unknown => Some("(unknown)"),
    }
}
