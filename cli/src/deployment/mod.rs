//! What `plan` and `apply` share: the work tree, who does the work, and what the user sees of it.

mod checkout;
mod depot;
mod launcher;
mod report;
mod screen;
mod site;
mod worker;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use stackhook_domain::command::{NoSuchStack, Selection};
use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::Sha;
use stackhook_domain::problem::quoted;
use stackhook_domain::reference::Reference;
use stackhook_domain::report::Row;
use stackhook_domain::workspace::{Instance, Workspace};
use stackhook_driver::work_tree::{Forecast, Terminal as _, WorkTree};

use self::checkout::Files;
use self::screen::Screen;
use self::site::Account;
pub(crate) use self::site::Site;
use crate::installation::Choice;
use crate::offline::{Defaults, Offline, refuse};
use crate::{check, output};

/// Stands for the commit of files that have none.
const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Names, NAME@TARGET or globs [default: every stack]
    #[arg(value_name = "STACK")]
    stacks: Vec<String>,
    /// Print an array with one object per instance
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: Choice,
    /// Do not look for an installation
    #[arg(long, help_heading = "With no installation")]
    no_installation: bool,
    /// The S3 bucket for code, large templates, and Terraform's and Pulumi's state
    #[arg(
        long,
        value_name = "NAME",
        env = "STACKHOOK_BUCKET",
        help_heading = "With no installation"
    )]
    bucket: Option<String>,
    /// How many stacks are worked on at once
    #[arg(long, value_name = "N", default_value_t = 32, help_heading = "With no installation")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    parallel: u16,
    /// Let templates come from this host or s3://BUCKET; may be repeated
    #[arg(long, value_name = "HOST", help_heading = "With no installation")]
    template_host: Vec<String>,
}

/// One run of either command.
pub(crate) struct Session<'a> {
    pub(crate) tree: WorkTree<'a>,
    pub(crate) site: Site,
    pub(crate) screen: Arc<Screen>,
    json: bool,
}

/// Reads the work tree, finds out who does the work, and runs `verb`.
pub(crate) fn run(
    dir: &Path,
    options: &Options,
    verb: impl AsyncFnOnce(Session<'_>) -> Result<ExitCode>,
) -> Result<ExitCode> {
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(async {
        let screen = Screen::open()?;
        let result = in_session(dir, options, &screen, verb).await;
        match result {
            Err(error) if screen.is_interrupted() => {
                output::error(&error);
                Ok(screen::INTERRUPTED.into())
            }
            result => result,
        }
    })
}

async fn in_session(
    dir: &Path,
    options: &Options,
    screen: &Arc<Screen>,
    verb: impl AsyncFnOnce(Session<'_>) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let account = tokio::select! {
        account = Account::find(dir, options) => account?,
        () = screen.interrupted() => bail!("nothing was done"),
    };
    let mut offline = Offline::open(dir, &Defaults::of(&account.home))?;
    offline.work_tree.hash_contents();
    let (files, fleet) = (&offline.work_tree.tree, account.fleet());
    let workspace =
        offline.present(offline.resolve(|resolver| resolver.resolve_in(files, &fleet))?)?;
    let workspace = workspace.map_err(|problems| refuse(&problems))?;
    let chosen = choose(&workspace, &options.stacks)?;
    chosen.iter().try_for_each(|instance| has_a_place(&workspace, &fleet, instance))?;
    let problems = check::source_problems(&chosen, &offline)?;
    if !problems.is_empty() {
        return Err(refuse(&problems));
    }
    output::problems(&workspace.all_warnings());

    let commit = offline.work_tree.head();
    let names_commit = chosen.iter().find(|it| it.references.contains(&Reference::CommitSha));
    if let Some(instance) = names_commit.filter(|_| commit.is_none()) {
        bail!(
            "{} uses `commit.sha`, and the work tree has no commit; make one",
            instance.id.label()
        );
    }
    let site = account.site(&offline.work_tree.root, options, &chosen).await?;
    let launcher = site.launcher();
    let (commit, checkout) = (commit.unwrap_or_else(|| Sha::new(NO_COMMIT)), &Files::of(&offline));
    let tree = WorkTree { workspace: &workspace, chosen, commit, checkout };
    let result = verb(Session { tree, site, screen: Arc::clone(screen), json: options.json }).await;
    if let Some(launcher) = launcher {
        launcher.end_all().await;
    }
    result
}

fn choose<'a>(workspace: &'a Workspace, stacks: &[String]) -> Result<Vec<&'a Instance>> {
    let all = workspace.instances().iter().map(|instance| (&instance.id, instance));
    Selection(stacks.to_vec()).pick(all).map_err(|NoSuchStack { pattern, nearest }| {
        let advice = match nearest {
            Some(nearest) => format!("did you mean {}?", quoted(&nearest)),
            None => "`stackhook stacks` lists them".to_owned(),
        };
        anyhow!("no stack matches {}; {advice}", quoted(&pattern))
    })
}

/// Fails for a stand-in of discovered targets, and for a mere candidate of a placement.
fn has_a_place(workspace: &Workspace, fleet: &Fleet, instance: &Instance) -> Result<()> {
    let (stack, target) = (instance.id.stack(), instance.id.target());
    let key = if workspace.discoveries.contains_key(target) && !fleet.rosters.contains_key(target) {
        "discover"
    } else if !workspace.movable_copies(stack).is_empty()
        && workspace.placements.values().any(|placement| !placement.is_settled)
    {
        "placement"
    } else {
        return Ok(());
    };
    bail!(
        "{stack} gets its targets from `{key}`, which only an installation works out, for a commit; \
         push it, or name other stacks"
    )
}

impl Session<'_> {
    pub(crate) async fn plan(&mut self) -> Result<Forecast> {
        let (tree, terminal) = (&self.tree, self.screen.terminal());
        let _progress = self.screen.progress("Planning", tree.chosen.len());
        Ok(match &mut self.site {
            Site::Local(local, _) => local.plan(tree, &terminal).await?,
            Site::Remote { remote, .. } => remote.plan(tree, terminal.as_ref()).await?,
        })
    }

    /// Prints `rows` for people, without what `shown` has said already.
    pub(crate) fn show(&self, rows: &[Row], shown: &[Row], title: &str) -> Result<()> {
        let launcher = self.site.launcher();
        let text = report::text(rows, shown, title, &|id| launcher.as_ref()?.log_of(id));
        if self.json {
            output::tell(&text);
            return Ok(());
        }
        output::print(&text)
    }

    /// Prints the command's result.
    pub(crate) fn finish(&self, rows: &[Row], shown: &[Row], title: &str) -> Result<()> {
        match self.json {
            true => output::json(&report::json(rows, self.tree.workspace)),
            false => self.show(rows, shown, title),
        }
    }
}

pub(crate) fn all_went_well(rows: &[Row], otherwise: &str) -> Result<()> {
    ensure!(rows.iter().all(|row| row.stage.is_good()), "{otherwise}");
    Ok(())
}
