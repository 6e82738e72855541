//! `stackhook init`

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use stackhook_adopt::{Adoption, Blob, Blobs, Found, Given, SCHEMA_FILE, Standing, adopt};
use stackhook_domain::problem::Problem;
use stackhook_domain::report::text::count;
use stackhook_domain::workspace::{CONFIG_FILE, is_config_name};
use stackhook_domain::yaml;

use crate::offline::{Defaults, Offline, refuse};
use crate::output;
use crate::worktree::WorkTree;
use crate::{check, schema};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print the config, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// A variable that Sceptre is given
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    var: Vec<(String, String)>,
    /// A YAML file of variables that Sceptre is given
    #[arg(long, value_name = "FILE")]
    var_file: Vec<PathBuf>,
    /// An environment variable of Sceptre or ecspresso, or a CI/CD variable of GitLab
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    env: Vec<(String, String)>,
    #[command(flatten)]
    defaults: Defaults,
}

#[derive(Serialize)]
struct Report<'a> {
    /// Whether the config passes `stackhook check`.
    valid: bool,
    written: &'a [&'a str],
    stacks: Vec<Row<'a>>,
    /// What was not carried over, as warnings, and why the config is not valid, as errors.
    problems: Vec<&'a Problem>,
    config: &'a str,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    engine: &'a str,
    source: &'a str,
    state: &'a str,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}

impl Blobs for WorkTree {
    fn sizes(&self, blobs: &[Blob]) -> Result<Vec<u64>, String> {
        WorkTree::sizes(self, blobs).map_err(|error| format!("{error:#}"))
    }

    fn read(&self, blobs: &[Blob]) -> Result<Vec<Arc<[u8]>>, String> {
        WorkTree::read(self, blobs).map_err(|error| format!("{error:#}"))
    }
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let given = given(options)?;
    let mut offline = Offline::open(dir, &options.defaults)?;
    offline.work_tree.list_all()?;
    let work_tree = &offline.work_tree;
    let root = &work_tree.root;
    if let Some(name) = work_tree.tree.entries.keys().find(|name| is_config_name(name))
        && !options.dry_run
    {
        return Err(exists(&root.join(name)));
    }
    let adoption = adopt(&work_tree.tree, work_tree, offline.resolver(), &given);
    let mut adoption = adoption.map_err(|cause| anyhow!(cause))?;

    let mut errors = std::mem::take(&mut adoption.errors);
    let mut written = Vec::new();
    if !options.dry_run {
        written = write(root, &adoption)?;
        (_, errors) = check::examine(root, &options.defaults)?;
        errors.retain(Problem::is_error);
    }
    let valid = errors.is_empty();
    let stacks: Vec<_> = adoption.stacks.iter().map(row).collect();
    if options.json {
        let problems = errors.iter().chain(&adoption.notes).collect();
        output::json(&Report {
            valid,
            written: &written,
            stacks,
            problems,
            config: &adoption.config,
        })?;
        return Ok(if valid { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    output::problems(&adoption.notes);
    if options.dry_run {
        output::print(&adoption.config)?;
    } else {
        summarise(&adoption, &stacks, &written)?;
    }
    if valid {
        Ok(ExitCode::SUCCESS)
    } else {
        Err(refuse(&errors).context("the config does not pass `stackhook check`"))
    }
}

fn given(options: &Options) -> Result<Given> {
    let read = |file: &PathBuf| {
        let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let root = yaml::parse(&file.to_string_lossy(), &bytes).map_err(|it| refuse(&[it]))?;
        root.pairs().map_err(|problem| refuse(&[problem]))?;
        Ok(root)
    };
    Ok(Given {
        var_files: options.var_file.iter().map(read).collect::<Result<_>>()?,
        vars: options.var.clone(),
        environment: options.env.iter().cloned().collect(),
    })
}

fn exists(file: &Path) -> anyhow::Error {
    anyhow!(
        "{} exists, and is left alone; `--dry-run` prints what would be written",
        file.display()
    )
}

/// Writes only files that are new, and gives their paths. The config comes last.
fn write<'a>(root: &Path, adoption: &'a Adoption) -> Result<Vec<&'a str>> {
    let is_there = |path: &str| root.join(path).symlink_metadata().is_ok();
    let mut files: Vec<_> = adoption.files.iter().map(|(path, text)| (&**path, &**text)).collect();
    files.push((CONFIG_FILE, &adoption.config));
    // Git may ignore what is in the way.
    if let Some((path, _)) = files.iter().find(|(path, _)| is_there(path)) {
        return Err(exists(&root.join(path)));
    }
    let schema = schema::text()?;
    let for_editors = (!is_there(SCHEMA_FILE)).then_some((SCHEMA_FILE, schema.as_str()));
    for (path, text) in for_editors.iter().chain(&files) {
        let file = root.join(path);
        match fs::File::create_new(&file).and_then(|mut new| new.write_all(text.as_bytes())) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(exists(&file)),
            Err(error) => bail!("cannot write {}: {error}", file.display()),
        }
    }
    Ok(files
        .into_iter()
        .rev()
        .map(|(path, _)| path)
        .chain(for_editors.map(|_| SCHEMA_FILE))
        .collect())
}

fn row(found: &Found) -> Row<'_> {
    let state = match found.standing {
        Standing::Ready => "ready",
        Standing::Manual => "unconfirmed",
        Standing::SetAside => "set_aside",
    };
    Row { name: &found.name, engine: found.engine, source: &found.file, state }
}

fn summarise(adoption: &Adoption, stacks: &[Row<'_>], written: &[&str]) -> Result<()> {
    let cells = |row: &Row<'_>| {
        [row.name, row.engine, &row.state.replace('_', " "), row.source].map(str::to_owned)
    };
    if !stacks.is_empty() {
        output::table(
            ["STACK", "ENGINE", "STATE", "FROM"],
            &stacks.iter().map(cells).collect::<Vec<_>>(),
        )?;
        output::print("\n")?;
    }
    let has = |standing| adoption.stacks.iter().any(|stack| stack.standing == standing);
    let (found, notes) = (count(stacks.len(), "stack"), count(adoption.notes.len(), "TODO"));
    let mut lines = vec![format!("Wrote {}: {found}, {notes}.", written.join(", "))];
    if has(Standing::Manual) {
        lines.push("A rule keeps a merge from applying the unconfirmed stacks.".to_owned());
    }
    if has(Standing::SetAside) {
        lines.push("The stacks that are set aside are written as comments.".to_owned());
    }
    lines.push(match (stacks.is_empty(), adoption.notes.is_empty()) {
        (true, _) => format!("Next: add a stack to {CONFIG_FILE}, as its comment shows."),
        (false, true) => "Next: run `stackhook plan`, or commit and open a request.".to_owned(),
        (false, false) => "Next: go through the TODOs, then run `stackhook plan`.".to_owned(),
    });
    output::print(&lines.iter().map(|line| output::printable(line) + "\n").collect::<String>())
}
