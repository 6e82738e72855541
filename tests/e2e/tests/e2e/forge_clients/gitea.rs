//! What only Gitea does. It shares the conformance run's server, which is slow to start.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use stackhook_domain::ids::Repo as RepoId;
use stackhook_driver::ports::forge::{ForgeError, User};
use stackhook_forge::connect;
use stackhook_world::harness::{Admin, MAIN, Reader};

use super::rig::Rig;

pub async fn differences(rig: &Rig) -> Result<()> {
    let (api, forge) = (rig.world.api(), &rig.forge);

    // A repository with no commits and no issues has nothing to poll.
    api.call(Admin, Method::POST, "orgs/acme/repos", json!({ "name": "bare" })).await?;
    let off = json!({ "has_issues": false, "has_pull_requests": false });
    api.call(Admin, Method::PATCH, "repos/acme/bare", off).await?;
    let bare = RepoId::at("acme/bare");
    assert!(forge.activity(&bare, None).await?.requests.is_empty());
    assert_eq!(forge.branch_head(&bare, MAIN).await?, None);

    // A team that may write, whose members the bot may not see.
    let team = json!({
        "name": "hidden",
        "permission": "write",
        "units": ["repo.code"],
        "includes_all_repositories": true,
    });
    api.call(Admin, Method::POST, "orgs/acme/teams", team).await?;
    let unknown = forge.can_write(&bare, &rig.user(Reader).await?).await;
    let names_it = |text: &str| text.contains("acme/hidden") && text.contains("in that team");
    assert!(matches!(&unknown, Err(ForgeError::Refused(text)) if names_it(text)), "{unknown:?}");
    let account =
        json!({ "username": "outsider", "email": "o@example.com", "password": "outsider" });
    let id = api.call(Admin, Method::POST, "admin/users", account).await?["id"].as_u64().unwrap();
    assert!(!forge.can_write(&bare, &User { id, login: "outsider".into() }).await?);

    let token = "0123456789012345678901234567890123456789";
    let refused = connect(&rig.settings, token.to_owned())?.default_branch(&bare).await;
    let hides_it = |text: &str| text.contains("expired") && !text.contains(token);
    assert!(matches!(&refused, Err(ForgeError::Refused(text)) if hides_it(text)), "{refused:?}");
    Ok(())
}
