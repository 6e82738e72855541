//! `stackhook history`

use std::fmt::Write as _;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use serde::Serialize;
use stackhook_domain::command::Selection;
use stackhook_domain::ids::InstanceId;
use stackhook_domain::plan::{Difference, Outputs, Plan, Value, Verb};
use stackhook_domain::report::text::cut;
use stackhook_domain::time::Timestamp;
use stackhook_driver::history::{self, Entry, Query};

use crate::installation::{Choice, Installation, block_on};
use crate::output::{self, printable};

/// How many digits of a run the table shows.
const SHORT_RUN: usize = 12;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only these: a name, name@target or a glob
    #[arg(value_name = "STACK")]
    stacks: Vec<String>,
    /// Show one run in full: its id, the start of that, or its role session in CloudTrail
    #[arg(long, conflicts_with_all = ["stacks", "since", "limit"])]
    run: Option<String>,
    /// Nothing older than this: a time such as 12h or 7d, or a date or moment in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// List at most this many
    #[arg(long, short = 'n', default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Print an array with one object per run, with its whole plan
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: Choice,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let utc = jiff::tz::TimeZone::UTC;
    let ago = || {
        jiff::Timestamp::now()
            .to_zoned_datetime(utc.clone())
            .checked_sub(text.parse::<jiff::Span>().ok()?.abs())
            .ok()
    };
    let civil = || text.parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(utc.clone()).ok();
    let moment = text.parse().ok().or_else(|| ago().or_else(civil).map(|zoned| zoned.timestamp()));
    let moment: jiff::Timestamp =
        moment.ok_or("expected a time such as 12h or 7d, or a date such as 2026-03-01")?;
    Ok(Timestamp(u64::try_from(moment.as_millisecond()).unwrap_or_default()))
}

#[derive(Serialize)]
struct Row<'a> {
    run: String,
    kind: &'static str,
    result: &'static str,
    name: Option<&'a str>,
    target: Option<&'a str>,
    identity: Option<&'a str>,
    branch: Option<&'a str>,
    commit: Option<&'a str>,
    request: Option<u64>,
    asked_by: Option<&'a str>,
    approved_by: &'a [String],
    reason: Option<&'a str>,
    started_at: jiff::Timestamp,
    ended_at: jiff::Timestamp,
    detail: Option<&'a str>,
    role_session: Option<String>,
    plan: Option<&'a Plan>,
    outputs: Option<&'a Outputs>,
    #[serde(skip)]
    label: Option<&'a str>,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let limit = options.limit as usize;
    let mut entries = block_on(async {
        let Installation { platform, repo, .. } = &Installation::find(dir, &options.choice).await?;
        if let Some(run) = &options.run {
            return Ok(vec![history::entry(platform, repo, run).await?.map_err(|e| anyhow!(e))?]);
        }
        let stacks = Selection(options.stacks.clone());
        let query = Query { stacks, since: options.since, limit: limit.saturating_add(1) };
        Ok(history::entries(platform, repo, &query).await?)
    })?;
    let has_more = entries.len() > limit;
    entries.truncate(limit);
    let rows: Vec<_> = entries.iter().map(Row::of).collect();
    match rows.as_slice() {
        _ if options.json => output::json(&rows)?,
        [] => output::note("nothing is on record that matches"),
        [row] if options.run.is_some() => output::print(&row.in_full())?,
        _ => output::table(
            ["RUN", "ENDED", "WHAT", "STACK", "COMMIT", "REQUEST", "BY", "RESULT"],
            &rows.iter().map(Row::cells).collect::<Vec<_>>(),
        )?,
    }
    if has_more {
        output::note("there is more; raise --limit");
    }
    Ok(ExitCode::SUCCESS)
}

fn time(at: Timestamp) -> jiff::Timestamp {
    let second = i64::try_from(at.seconds()).ok();
    second.and_then(|second| jiff::Timestamp::from_second(second).ok()).unwrap_or_default()
}

impl<'a> Row<'a> {
    fn of(entry: &'a Entry) -> Self {
        let Entry { id, trail, .. } = entry;
        let (instance, deed) = (entry.instance.as_ref(), entry.operation.as_ref());
        Self {
            run: id.to_string(),
            kind: trail.kind.word(),
            result: entry.verdict.word(),
            name: instance.map(InstanceId::stack),
            target: instance.map(InstanceId::target),
            identity: deed.map(|deed| deed.identity.as_str()),
            branch: deed.map(|deed| deed.branch.as_str()),
            commit: deed.map(|deed| deed.commit().as_str()),
            request: trail.request,
            asked_by: trail.asked_by.as_deref(),
            approved_by: &trail.approved_by,
            reason: trail.reason.as_deref(),
            started_at: time(entry.started),
            ended_at: time(entry.ended),
            detail: entry.detail.as_deref(),
            role_session: deed.map(|_| format!("stackhook-{id}")),
            plan: deed.and_then(|deed| deed.plan.as_ref()),
            outputs: deed.and_then(|deed| deed.outputs.as_ref()),
            label: instance.map(InstanceId::label),
        }
    }

    fn cells(&self) -> [String; 8] {
        let start = |text: &str, length| text.chars().take(length).collect();
        let result = match (self.detail, &self.role_session) {
            (Some(detail), None) => detail.to_owned(),
            (Some(cause), Some(_)) => format!("{}: {cause}", self.result),
            (None, _) => self.result.to_owned(),
        };
        // Of an ARN, the part that tells people apart.
        let by = self.asked_by.map(|by| by.rsplit([':', '/']).next().unwrap_or(by));
        [
            start(&self.run, SHORT_RUN),
            self.ended_at.to_string(),
            self.kind.to_owned(),
            self.label.unwrap_or("-").to_owned(),
            start(self.commit.unwrap_or("-"), 7),
            self.request.map_or("-".to_owned(), |number| format!("#{number}")),
            by.unwrap_or("-").to_owned(),
            cut(&result, 80),
        ]
    }

    fn in_full(&self) -> String {
        let owned = |text: Option<&str>| text.map(str::to_owned);
        let fields = [
            ("Run", Some(self.run.clone())),
            ("What", Some(format!("{}, {}", self.kind, self.result))),
            ("Detail", owned(self.detail)),
            ("Stack", owned(self.label)),
            ("Identity", owned(self.identity)),
            ("Branch", owned(self.branch)),
            ("Commit", owned(self.commit)),
            ("Request", self.request.map(|number| format!("#{number}"))),
            ("Asked by", owned(self.asked_by)),
            ("Approved by", (!self.approved_by.is_empty()).then(|| self.approved_by.join(", "))),
            ("Reason", owned(self.reason)),
            ("Started", Some(self.started_at.to_string())),
            ("Ended", Some(self.ended_at.to_string())),
            ("Role session", self.role_session.clone()),
        ];
        let lines = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let mut lines: Vec<_> = lines.map(|(name, value)| format!("{name:14}{value}")).collect();
        lines.extend(self.plan.map(plan_lines).unwrap_or_default());
        lines.iter().fold(String::new(), |mut text, line| {
            _ = writeln!(text, "{}", printable(line));
            text
        })
    }
}

fn plan_lines(plan: &Plan) -> Vec<String> {
    let change = |indent: &str, it: &Difference| {
        format!("{indent}{}: {} -> {}", it.path, shown(&it.before), shown(&it.after))
    };
    let heading = if plan.changes() { "Plan" } else { "Plan: no changes" };
    let mut lines = vec![String::new(), heading.to_owned()];
    for action in &plan.actions {
        let verb = match action.verb {
            Verb::Create => "create",
            Verb::Import => "import",
            Verb::Update => "update",
            Verb::MayReplace => "update or replace",
            Verb::Replace => "replace",
            Verb::Delete => "delete",
        };
        lines.push(format!("  {verb} {} ({})", action.name, action.resource_type));
        lines.extend(action.differences.iter().map(|it| change("    ", it)));
    }
    lines.extend(plan.settings.iter().map(|it| change("  ", it)));
    lines.extend(plan.outputs.iter().map(|it| change("  output ", it)));
    lines.extend(plan.warnings.iter().map(|warning| format!("  warning: {warning}")));
    lines
}

fn shown(value: &Value) -> &str {
    match value {
        Value::Absent => "(not set)",
        Value::Text(text) => text,
        Value::Hidden => "(hidden)",
        Value::Unknown => "(unknown)",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_date_a_time_or_an_age() {
        assert_eq!(moment("1970-01-02"), Ok(Timestamp(86_400_000)));
        assert_eq!(moment("1970-01-01T03:00:00+01:00"), Ok(Timestamp(7_200_000)));
        assert!(moment("7d").unwrap() < moment("12h").unwrap());
        assert!(moment("yesterday").is_err());
    }
}
