//! Everybody at once.

use futures::future::try_join_all;
use stackhook_world::harness::{ForgeKind, MAIN};

use super::*;

const ON_TENANTS: u32 = 17;
const SHARED_SETTINGS: [&str; 3] = ["Timeout", "Delay", "Wait"];

const CROWD_CONFIG: &str = "\
version: 1
stacks:
  shared:
    cloudformation:
      name: $REPO-shared
      template: shared.yaml
      parameter_files: [Timeout.yaml, Delay.yaml, Wait.yaml]
  tenant:
    for_each: tenants/*.yaml
    cloudformation:
      name: $REPO-${{ each.key }}
      template: tenant.yaml
      parameter_files: ['${{ each.path }}']
      parameters:
        Delay: ${{ stacks.shared.outputs.Delay }}
";

const TENANT: &str = "\
Parameters:
  Timeout: { Type: Number }
  Delay: { Type: Number }
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: !Ref Timeout
      DelaySeconds: !Ref Delay
Outputs:
  Delay: { Value: !Ref Delay }
";

#[tokio::test]
async fn twenty_merges_at_once_all_end_at_the_head_with_no_manual_step() -> Result<()> {
    twenty_merges(ForgeKind::Github).await
}

/// Gitea checks every open request for conflicts after each merge, which takes minutes here.
mod slow_tools {
    use super::*;

    #[tokio::test]
    async fn twenty_merges_on_gitea_all_end_at_the_head_with_no_manual_step() -> Result<()> {
        twenty_merges(ForgeKind::Gitea).await
    }
}

async fn twenty_merges(forge: ForgeKind) -> Result<()> {
    let repo = World::shared_on(forge).await?.repository("crowd").await?;
    let shared = TENANT.replace("Resources:", "  Wait: { Type: Number }\nResources:")
        + "  Wait: { Value: !Ref Wait }\n";
    let inputs = |value: u32| {
        let tenants = (0..ON_TENANTS)
            .map(move |n| (format!("tenants/t{n}.yaml"), format!("Timeout: {}\n", value + n)));
        let settings =
            SHARED_SETTINGS.map(|name| (format!("{name}.yaml"), format!("{name}: {value}\n")));
        settings.into_iter().chain(tenants).collect::<Vec<_>>()
    };
    let before = inputs(10);
    let mut files =
        vec![("stackhook.yaml", CROWD_CONFIG), ("shared.yaml", &shared), ("tenant.yaml", TENANT)];
    files.extend(before.iter().map(|(path, text)| (&**path, &**text)));
    repo.deploy(&files).await?;

    let mut requests = Vec::new();
    for (path, text) in inputs(100) {
        requests.push(repo.propose(&[(&path, &text)]).await?);
    }
    try_join_all(requests.iter().map(Request::planned)).await?;
    // Gitea refuses a merge while it is busy with another.
    let at_once = if forge == ForgeKind::Gitea { 1 } else { requests.len() };
    let mut commits = Vec::new();
    for some in requests.chunks(at_once) {
        commits.extend(try_join_all(some.iter().map(Request::merge)).await?);
    }
    try_join_all(commits.iter().map(|commit| repo.applied(commit))).await?;
    repo.applied(&repo.head(MAIN).await?).await?;

    let world = repo.world();
    assert_eq!(timeout(&repo, "shared").await?, 100);
    assert_eq!(world.outputs(&repo.stack("shared")).await?["Wait"], "100");
    for n in 0..ON_TENANTS {
        assert_eq!(timeout(&repo, &format!("t{n}")).await?, 100 + n);
        assert_eq!(world.outputs(&repo.stack(&format!("t{n}"))).await?["Delay"], "100");
    }
    for request in &requests {
        request.comment_with("### Applied").await?;
        assert_eq!(request.bot_comments().await?.len(), 1);
    }
    assert!(repo.issues().await?.is_empty());
    Ok(())
}
