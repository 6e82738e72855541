//! What only GitLab does: pipelines, quick actions and nested groups.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use stackhook_domain::ids::{Repo as RepoId, Sha, Thread};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::{State, Status};
use stackhook_world::harness::{Admin, Author, MAIN, PLAN, Reviewer};
use stackhook_world::standin::{Effect, Faults, Kind, Options};

use super::rig::{Rig, plan_status};

async fn both_versions() -> Result<[Rig; 2]> {
    let rig = |legacy| Rig::on(Options { legacy, ..Options::new(Kind::GitLab) });
    Ok([rig(false).await?, rig(true).await?])
}

#[tokio::test]
async fn no_job_hangs_when_ci_starts_a_newer_pipeline() -> Result<()> {
    for rig in both_versions().await? {
        let control = rig.stand_in().control();
        let (repo, id) = rig.repository("pipelines").await?;
        for (ci_first, keeps_receipt) in
            [(false, true), (false, false), (true, true), (true, false)]
        {
            let proposed = repo.propose(&[("a", "a")]).await?;
            let head = Sha::new(proposed.head().await?);
            if ci_first {
                control.start_pipeline(&repo.path(), &proposed.branch).await?;
            }
            let mut receipt = None;
            for (state, text) in
                [(State::Pending, "One"), (State::Pending, "Two"), (State::Success, "Done")]
            {
                let status = plan_status(&head, proposed.number, state, text);
                let status =
                    Status { receipt: receipt.as_deref().filter(|_| keeps_receipt), ..status };
                rig.set_faults(Faults { status_conflicts: 1, ..Faults::default() }).await?;
                receipt = rig.forge.set_status(&id, &status).await?;
                control.start_pipeline(&repo.path(), &proposed.branch).await?;
            }
            let hanging = control.hanging_pipelines(&repo.path()).await?;
            assert!(hanging.is_empty(), "{ci_first} {keeps_receipt}: {hanging:?}");
            assert!(rig.forge.checks(&id, &head).await?.contains(&(PLAN.into(), State::Success)));
        }
    }
    Ok(())
}

#[tokio::test]
async fn no_text_runs_a_quick_action() -> Result<()> {
    for rig in both_versions().await? {
        let (repo, id) = rig.repository("actions").await?;
        let proposed = repo.propose(&[("a", "a")]).await?;
        let thread = Thread::Request(proposed.number);
        let text = "/close\nText\n\r/MERGE\r\n````\n/approve\n````";
        let comment = rig.forge.create_comment(&id, thread, text).await?;
        rig.forge.edit_comment(&id, thread, comment.id, text).await?;
        let issue = rig.forge.create_issue(&id, "Title", text).await?;
        rig.forge.edit_issue(&id, issue.id, text, true).await?;

        let effects = rig.stand_in().control().side_effects(&repo.path()).await?;
        assert!(effects.iter().all(|effect| effect.kind != Effect::QuickAction), "{effects:?}");
        assert!(proposed.state().await?.open);
        assert!(proposed.bot_comments().await?[0].body.contains("/MERGE"));
    }
    Ok(())
}

#[tokio::test]
async fn the_free_edition_keeps_an_approval_that_no_longer_counts() -> Result<()> {
    for rig in both_versions().await? {
        let (repo, id) = rig.repository("approvals").await?;
        let proposed = repo.propose(&[("a", "a")]).await?;
        proposed.approve(Reviewer).await?;
        proposed.push(&[("a", "b")]).await?;
        proposed.approve(Admin).await?;
        let path = repo.api_path(&format!("merge_requests/{}/approvals", proposed.number));
        assert_eq!(
            rig.world.api().get(&path).await?["approved_by"].as_array().map(Vec::len),
            Some(2)
        );

        let request = rig.forge.request(&id, proposed.number).await?;
        let approvers = rig.forge.approvers(&id, &request, Timestamp::default()).await?;
        assert_eq!(approvers, [rig.user(Admin).await?]);
    }
    Ok(())
}

#[tokio::test]
async fn a_project_in_a_nested_group_is_served() -> Result<()> {
    let rig = Rig::on(Options::new(Kind::GitLab)).await?;
    let api = rig.world.api();
    let group = api.get("groups/acme%2Fplatform").await?;
    let project =
        json!({ "name": "infra.v2", "namespace_id": group["id"], "initialize_with_readme": true });
    api.call(Admin, Method::POST, "projects", project).await?;

    let id = RepoId::at("acme/platform/infra.v2");
    assert_eq!(rig.forge.repositories().await?, std::slice::from_ref(&id));
    assert!(rig.forge.branch_head(&id, MAIN).await?.is_some());
    assert!(
        rig.forge.can_write(&id, &rig.user(Author).await?).await?,
        "a right from the top group"
    );
    Ok(())
}
