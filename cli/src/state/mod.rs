//! `stackhook state`

mod shelf;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::report::text::count;
use stackhook_driver::operator;
use stackhook_stateful::state::{CURRENT, Summary};

use self::shelf::{Shelf, Version};
use crate::installation::{Choice, Installation, block_on};
use crate::offline::{self, Defaults, Offline};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the versions of an instance's state, newest first
    List {
        #[command(flatten)]
        subject: Subject,
        /// Print an array with one object per version
        #[arg(long)]
        json: bool,
    },
    /// Print an instance's state, with its secrets
    Pull {
        #[command(flatten)]
        subject: Subject,
        /// One of the versions that `list` shows [default: the current one]
        #[arg(long, value_name = "ID")]
        version: Option<String>,
        /// The newest state that a job could not save
        #[arg(long, conflicts_with = "version")]
        rescued: bool,
    },
    /// Make a file an instance's current state
    Push {
        #[command(flatten)]
        subject: Subject,
        /// A Terraform state, or what `pulumi stack export` prints
        file: PathBuf,
        /// Also if it has another lineage than the stored state, or is not newer
        #[arg(long)]
        force: bool,
    },
    /// Let applies go on without the states that jobs could not save
    Dismiss {
        #[command(flatten)]
        subject: Subject,
    },
}

#[derive(clap::Args)]
struct Subject {
    /// The instance: NAME, or NAME@TARGET
    stack: String,
    /// Find it in the work tree, even if the installation knows the name
    #[arg(long)]
    work_tree: bool,
    #[command(flatten)]
    choice: Choice,
}

/// An instance that keeps a state.
struct Found {
    id: InstanceId,
    identity: Identity,
    locked: bool,
}

pub(crate) fn run(dir: &Path, options: &Options) -> Result<ExitCode> {
    let (Verb::List { subject, .. }
    | Verb::Pull { subject, .. }
    | Verb::Push { subject, .. }
    | Verb::Dismiss { subject }) = &options.verb;
    block_on(async {
        let installation = Installation::find(dir, &subject.choice).await?;
        let found = find(dir, &installation, subject).await?;
        let shelf = Shelf::of(&installation, &found.identity);
        match &options.verb {
            Verb::List { json, .. } => list(&shelf, *json).await,
            Verb::Pull { version, rescued, .. } => pull(&shelf, version.as_deref(), *rescued).await,
            Verb::Push { file, force, .. } => push(&shelf, &found, file, *force).await,
            Verb::Dismiss { .. } => dismiss(&shelf).await,
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

/// A state is moved in before its entry is merged, so the work tree counts too.
async fn find(dir: &Path, installation: &Installation, subject: &Subject) -> Result<Found> {
    let name = subject.stack.as_str();
    let is_named = |id: &InstanceId| id.as_str() == name || id.stack() == name;
    let mut found = Vec::new();
    if !subject.work_tree {
        let branches = operator::status(&installation.platform, &installation.repo).await?;
        let known = branches.into_iter().flat_map(|branch| branch.instances);
        found.extend(known.filter(|it| is_named(&it.instance)).map(|it| Found {
            id: it.instance,
            identity: it.identity,
            locked: it.locked,
        }));
    }
    if found.is_empty() {
        let workspace = Offline::open(dir, &Defaults::of(&installation.home))
            .and_then(|tree| tree.current()?.map_err(|problems| offline::refuse(&problems)))
            .with_context(|| format!("cannot look for {name} in the work tree"))?;
        let known = workspace.instances().iter().filter(|it| is_named(&it.id));
        let new = known.map(|it| Found {
            id: it.id.clone(),
            identity: it.identity.clone(),
            locked: false,
        });
        found.extend(new);
    }
    let one = match <[Found; 1]>::try_from(found) {
        Ok([one]) => one,
        Err(none) if none.is_empty() => {
            bail!("there is no instance {name}; see `stackhook stacks`")
        }
        Err(several) => {
            let names: Vec<_> = several.iter().map(|it| it.id.as_str()).collect();
            bail!("{name} could be {}; name its target, or use --work-tree", names.join(" or "))
        }
    };
    let engine = one.identity.engine();
    ensure!(
        ["terraform", "pulumi"].contains(&engine),
        "{name} has no state: its engine is {engine}"
    );
    Ok(one)
}

async fn list(shelf: &Shelf, json: bool) -> Result<()> {
    let versions = shelf.versions().await?;
    if json {
        return output::json(&versions);
    }
    let cells = |it: &Version| {
        [it.version.clone(), it.saved_at.to_string(), it.bytes.to_string(), it.status.to_owned()]
    };
    output::table(
        ["VERSION", "SAVED", "BYTES", "STATUS"],
        &versions.iter().map(cells).collect::<Vec<_>>(),
    )
}

async fn pull(shelf: &Shelf, version: Option<&str>, rescued: bool) -> Result<()> {
    let state = if version.is_none() && !rescued {
        shelf.get(CURRENT, None).await?
    } else {
        let versions = shelf.versions().await?;
        let wanted = |it: &&Version| version.map_or(it.is_pending(), |id| it.version == id);
        let found = versions.iter().find(wanted);
        let found = found.context("there is no such state; see `stackhook state list`")?;
        shelf.get(&found.name, Some(&found.version)).await?
    };
    let (content, _) = state.with_context(|| {
        format!(
            "there is no state at {}: none is saved, or the backend is your own",
            shelf.address()
        )
    })?;
    // Byte for byte, which `output::print` does not promise.
    std::io::stdout().write_all(&content).context("cannot write the state")
}

async fn push(shelf: &Shelf, found: &Found, file: &Path, force: bool) -> Result<()> {
    let shown = file.display();
    let content = std::fs::read(file).with_context(|| format!("cannot read {shown}"))?;
    let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content);
    let read = |content: &[u8]| Summary::read(found.identity.engine(), content);
    let new = read(content).map_err(|why| anyhow!("cannot push {shown}: {why}"))?;
    ensure!(!found.locked, "{} is being applied; wait until that has ended", found.id.label());

    let stored = shelf.get(CURRENT, None).await?;
    if let Some((stored, _)) = stored.as_ref().filter(|(stored, _)| !force && stored != content) {
        let verdict = read(stored).and_then(|stored| new.follows(&stored).map_err(str::to_owned));
        verdict.map_err(|why| anyhow!("cannot push {shown}: {why}; use --force if you mean it"))?;
    }
    shelf.replace(content.to_vec(), stored.map(|(_, tag)| tag)).await?;
    let resources = count(new.resources, "resource");
    output::print(&format!("Pushed a state of {resources} to {}.\n", shelf.address()))
}

async fn dismiss(shelf: &Shelf) -> Result<()> {
    let pending: Vec<_> = shelf.versions().await?.into_iter().filter(Version::is_pending).collect();
    for version in &pending {
        shelf.delete(&version.name).await?;
    }
    output::print(&format!("Dismissed {}.\n", count(pending.len(), "rescued state")))
}
