//! One suite for every forge. No case knows which one it runs on.

mod files;
mod requests;
mod threads;

use anyhow::{Context, Result};
use stackhook_world::standin::{Kind, Options, openapi};
use stackhook_world::tools::Tool;

pub use self::threads::quiet_cursor;
use super::rig::Rig;

macro_rules! run {
    ($rig:expr, $($case:path),+ $(,)?) => {
        $(Box::pin($case($rig)).await.context(stringify!($case))?;)+
    };
}

async fn conforms(rig: &Rig) -> Result<()> {
    run!(
        rig,
        files::repositories_and_branches,
        files::trees_blobs_and_archives_are_gits_own,
        files::a_plan_costs_the_same_among_5000_files_as_among_50,
        requests::merge_bases_follow_both_sides,
        requests::every_style_of_merge_is_traced_to_its_request,
        requests::merging_needs_the_same_head,
        requests::forks_are_known_and_readable,
        requests::approvals_count_for_their_head_only,
        requests::rights_and_teams,
        threads::comments,
        threads::issues,
        threads::statuses_go_from_any_state_to_any,
        threads::polls_miss_nothing_and_idle_cheaply,
    );
    Ok(())
}

#[tokio::test]
async fn on_gitea() -> Result<()> {
    let rig = Rig::gitea().await?;
    conforms(&rig).await?;
    super::gitea::differences(&rig).await
}

#[tokio::test]
async fn on_github_with_a_token() -> Result<()> {
    conforms(&Rig::on(Options::new(Kind::GitHub)).await?).await
}

#[tokio::test]
async fn on_github_as_an_app() -> Result<()> {
    let rig = Rig::on(Options { app: true, record: true, ..Options::new(Kind::GitHub) }).await?;
    conforms(&rig).await?;
    let description = openapi::description(Tool::Clients.folder().parent().context("no tools")?)?;
    rig.stand_in().check_openapi(&description).map(drop)
}

#[tokio::test]
async fn on_gitlab() -> Result<()> {
    conforms(&Rig::on(Options { paid: true, ..Options::new(Kind::GitLab) }).await?).await
}

#[tokio::test]
async fn on_gitlab_13_12_under_a_path_and_a_private_authority() -> Result<()> {
    let options =
        Options { legacy: true, tls: true, base_path: "/git".into(), ..Options::new(Kind::GitLab) };
    conforms(&Rig::on(options).await?).await
}
