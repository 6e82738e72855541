//! `stackhook policy test`

mod clusters;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use stackhook_domain::policy::{Policy, Standing, document};
use stackhook_domain::problem::{Problem, listed, quoted};
use stackhook_domain::report::text::count;
use stackhook_domain::workspace::{CONFIG_FILE, Workspace};
use stackhook_domain::yaml;
use stackhook_policy::Rego;

use crate::offline::{Defaults, Offline, refuse};
use crate::output::{self, printable};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Compile the policies, run their `test_` rules, and judge any files given; offline
    Test(Options),
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Templates, manifests or Terraform plans as JSON. Rego judges each as `input.source`; the
    /// policies on clusters judge all their Kubernetes objects as one cluster
    files: Vec<PathBuf>,
    /// Only this policy
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Print an array with one object per result
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    defaults: Defaults,
}

#[derive(Serialize)]
struct Outcome<'a> {
    policy: &'a str,
    /// A test's name, or a file's.
    subject: String,
    passed: bool,
    messages: Vec<String>,
}

pub(crate) fn run(dir: &Path, Verb::Test(options): &Verb) -> Result<ExitCode> {
    let offline = Offline::open(dir, &options.defaults)?;
    let workspace = offline.current()?.map_err(|found| refuse(&found))?;
    let mut on_plans = Vec::from_iter(&workspace.policies);
    let mut on_clusters = clusters::policies(&workspace);
    let all = workspace.policies.keys().map(String::as_str).chain(on_clusters.keys().copied());
    let all: Vec<_> = all.collect();
    ensure!(!all.is_empty(), "{CONFIG_FILE} has no policy");
    if let Some(only) = options.policy.as_deref() {
        ensure!(all.contains(&only), "there is no policy {}, only {}", quoted(only), listed(all));
        on_plans.retain(|(name, _)| *name == only);
        on_clusters.retain(|name, _| *name == only);
    }

    let files = options.files.iter().filter(|_| !on_plans.is_empty());
    let inputs = files.map(|file| Ok((file.display().to_string(), input(file)?)));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let mut outcomes: Vec<_> =
        on_plans.into_iter().flat_map(|(name, policy)| outcomes(name, policy, &inputs)).collect();
    if !on_clusters.is_empty() {
        let objects = clusters::objects(&options.files)?;
        if objects.is_empty() && !options.files.is_empty() {
            output::note("the files have no Kubernetes object for the policies on clusters");
        }
        for (name, versions) in &on_clusters {
            outcomes.extend(clusters::outcomes(name, versions, &objects, &offline.work_tree)?);
        }
    }

    let failed = outcomes.iter().filter(|outcome| !outcome.passed).count();
    if options.json {
        output::json(&outcomes)?;
    } else {
        let lines: String = outcomes.iter().map(Outcome::lines).collect();
        output::print(&format!("{lines}{}, {failed} failed\n", count(outcomes.len(), "result")))?;
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// An error for each policy that does not compile.
pub(crate) fn problems(workspace: &Workspace) -> Vec<Problem> {
    let problem = |(name, policy): (&String, &Policy)| {
        let cause = Rego::default().check(&policy.modules).err()?;
        let at = workspace.policy_locations.get(name)?;
        Some(at.error(format!("the policy `{name}` does not compile")).with_help(cause))
    };
    workspace.policies.iter().filter_map(problem).collect()
}

fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

/// There is no plan offline, so a file is the whole input, and its `source`.
fn input(file: &Path) -> Result<serde_json::Value> {
    let (path, bytes) = (file.to_string_lossy(), read(file)?);
    let source = match yaml::parse_stream(&path, &bytes) {
        // As the Kubernetes engine gives its objects.
        Ok((trees, _)) if trees.len() > 1 => trees.iter().map(document).collect(),
        _ => document(&yaml::parse_tolerant(&path, &bytes).map_err(|it| refuse(&[it]))?.0),
    };
    let mut input = source.as_object().cloned().unwrap_or_default();
    input.entry("source").or_insert(source);
    Ok(input.into())
}

fn outcomes<'a>(
    name: &'a str,
    policy: &Policy,
    inputs: &[(String, serde_json::Value)],
) -> Vec<Outcome<'a>> {
    let rego = Rego::default();
    let outcome = |subject: &str, failure: Option<String>| Outcome {
        policy: name,
        subject: subject.to_owned(),
        passed: failure.is_none(),
        messages: failure.into_iter().collect(),
    };
    let tests = match rego.test(&policy.modules) {
        Ok(tests) => tests,
        Err(cause) => return vec![outcome("compiles", Some(cause))],
    };
    let judged = inputs.iter().map(|(file, input)| {
        let ruling = policy.rule(name, &rego, input, true);
        let passed = ruling.standing != Standing::Denied;
        Outcome {
            passed,
            messages: [ruling.denials, ruling.warnings].concat(),
            ..outcome(file, None)
        }
    });
    let tests = tests.into_iter().map(|(test, failure)| outcome(&test, failure));
    [outcome("compiles", None)].into_iter().chain(tests).chain(judged).collect()
}

impl Outcome<'_> {
    fn lines(&self) -> String {
        let verdict = match (self.passed, self.messages.is_empty()) {
            (false, _) => "FAIL",
            (true, false) => "warn",
            (true, true) => "ok  ",
        };
        let details = self.messages.iter().flat_map(|message| message.lines());
        let details: String = details.map(|line| format!("       {}\n", printable(line))).collect();
        format!("{verdict} {}: {}\n{details}", self.policy, printable(&self.subject))
    }
}
