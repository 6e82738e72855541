//! Plays `examples/tenants`: request, plan, merge, apply, drift, heal.

mod service;

use std::fs;
use std::path::Path;

use anyhow::Result;
use aws_sdk_sqs::types::QueueAttributeName;
use stackhook_world::harness::{
    APPLY, Author, Comment, ForgeKind, MAIN, Repo, Request, Reviewer, State, Task, World,
    WorldOptions,
};
use stackhook_world::tools::checkout;

pub async fn play(forge: ForgeKind) -> Result<()> {
    step(&format!("Starting an AWS emulator and {}, and installing stackhook", forge.name()));
    let world = World::start(WorldOptions::new(forge)).await?;
    let repo = world.repository("tenants").await?;

    first_deployment(&repo).await?;
    change_one_tenant(&repo).await?;
    service::play(&world).await?;
    drift(&repo).await?;

    step("That was it. `make dev` starts a world like this one for you to try");
    Ok(())
}

async fn first_deployment(repo: &Repo) -> Result<()> {
    step("A request adds examples/tenants: a shared stack, and three tenants that depend on it");
    let example = checkout().join("examples/tenants");
    repo.edit("add-tenants", |folder| copy_folder(&example, folder)).await?;
    let mut request = Watched::new(repo.open("add-tenants", MAIN).await?);
    request.request.planned().await?;
    request.print_news().await?;

    step("It is merged");
    repo.applied(&request.request.merge().await?).await?;
    request.print_news().await?;

    step("CloudFormation now has");
    for stack in ["shared", "tenant-acme", "tenant-globex", "tenant-initech"] {
        println!("  {stack:<16} {}", repo.world().stack_status(stack).await?);
    }
    Ok(())
}

async fn change_one_tenant(repo: &Repo) -> Result<()> {
    step("A second request moves one tenant to another plan");
    let change = [("tenants/initech.yaml", "Plan: team\nVisibilityTimeout: 60\n")];
    let mut watched = Watched::new(repo.propose(&change).await?);
    let request = watched.request.clone();
    request.planned().await?;
    watched.print_news().await?;

    step("A reviewer approves it, and the author applies it before the merge");
    request.approve(Reviewer).await?;
    request.ask(Author, "stackhook apply").await?;
    request.status_ends(APPLY, State::Success).await?;
    watched.print_news().await?;

    step("It is merged, with nothing left to apply");
    let status = repo.applied(&request.merge().await?).await?;
    println!("  {APPLY}: {}", status.description);
    Ok(())
}

async fn drift(repo: &Repo) -> Result<()> {
    let world = repo.world();
    let queue = world.physical_id("tenant-acme", "Jobs").await?;
    let set = world.sqs().set_queue_attributes().queue_url(&queue);

    step("Someone changes a queue behind stackhook's back, and the next scan comes round");
    set.attributes(QueueAttributeName::VisibilityTimeout, "5").send().await?;
    world.schedule(Task::Drift).await?;
    let issue = repo.issue_with("VisibilityTimeout").await?;
    print_text(&format!("stackhook opens the issue \"{}\"", issue.title), &issue.body);

    step("A commit adds the rule `drift: heal`");
    let config = fs::read_to_string(checkout().join("examples/tenants/stackhook.yaml"))?;
    let config = format!("{config}  - drift: heal\n");
    repo.deploy(&[("stackhook.yaml", &config)]).await?;
    world.settle().await?;

    step("$ stackhook drift");
    print!("{}", repo.cli(&["drift"]).await?.succeeded()?);
    repo.issues_closed().await?;
    println!("  The queue is as Git says again, and the issue is closed.");

    step("$ stackhook status");
    print!("{}", repo.cli(&["status"]).await?.succeeded()?);
    Ok(())
}

/// A request, and its comments as they were last printed.
struct Watched {
    request: Request,
    printed: Vec<Comment>,
}

impl Watched {
    fn new(request: Request) -> Self {
        Self { request, printed: Vec::new() }
    }

    async fn print_news(&mut self) -> Result<()> {
        self.request.repo().world().settle().await?;
        let comments = self.request.comments().await?;
        let (edited, new): (Vec<_>, Vec<_>) = comments
            .iter()
            .filter(|comment| !self.printed.contains(comment))
            .partition(|comment| self.printed.iter().any(|old| old.id == comment.id));
        for (comments, verb) in [(new, "comments"), (edited, "edits its comment")] {
            for comment in comments {
                print_text(&format!("{} {verb}", comment.author), &comment.body);
            }
        }
        self.printed = comments;
        Ok(())
    }
}

fn step(text: &str) {
    println!("\n==> {text}");
}

fn print_text(heading: &str, text: &str) {
    println!("\n  ┌ {heading}");
    for line in text.lines() {
        println!("  │ {line}");
    }
    println!("  └");
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to)?;
        } else {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}
