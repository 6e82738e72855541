//! The Pulumi engine, with the real Pulumi.

mod slow_tools {
    use std::time::Duration;

    use anyhow::Result;
    use stackhook_world::harness::{Author, PLAN, Repo, State, World};

    use crate::terraform::kit::*;

    const PROGRAM: &str = "site/__main__.py";

    async fn start(purpose: &str, keys: &str) -> Result<(Repo, Project)> {
        let world = World::quick().await?.with_patience(Duration::from_secs(240));
        let project = Project::example("pulumi")?
            .edit("stackhook.yaml", "/site/banner", "/$REPO/banner")
            .keys("site", &format!("name: $REPO\n{keys}"));
        Ok((world.repository(purpose).await?, project))
    }

    async fn banner(repo: &Repo) -> Result<Option<String>> {
        let get = repo.world().ssm().get_parameters().names(format!("/{}/banner", repo.name()));
        Ok(get.send().await?.parameters().first().and_then(|it| it.value.clone()))
    }

    #[tokio::test]
    async fn preview_judgement_up_and_a_second_preview_that_is_empty() -> Result<()> {
        let (repo, project) = start("judged", "env: { PIP_NO_INDEX: '1' }").await?;
        let request = repo.propose(&project.files()).await?;
        request.planned().await?;
        let comment = request.comment_with("create banner").await?.body;
        assert_has(&comment, &["value: Welcome", "parameter: (unknown until applied)"]);

        let commit = request.merge().await?;
        request.comment_with("Apply waiting").await?;
        assert_eq!(banner(&repo).await?, None);
        request.ask(Author, "stackhook apply").await?;
        repo.applied(&commit).await?;
        assert_eq!(banner(&repo).await?.as_deref(), Some("Welcome"));
        let outputs = &applied_row(&repo, "site").await?["outputs"];
        assert_eq!(outputs["parameter"], format!("/{}/banner", repo.name()));
        let state = repo.cli(&["state", "pull", "site"]).await?.json()?;
        assert_eq!(state["deployment"]["resources"][2]["inputs"]["value"], "Welcome");

        let request = repo.propose(&[("site/NOTES", "Nothing changes.")]).await?;
        assert_eq!(request.planned().await?.description, "No changes");
        let records = records(&repo).await?;
        let mut sources = records.iter().filter(|(key, _)| key.ends_with(".source.json"));
        assert!(sources.any(|(_, source)| source.contains(r#""changeSummary":{"same":2}"#)));

        request.push(&[(PROGRAM, "import pulumi\nbroken = (\n")]).await?;
        request.status_ends(PLAN, State::Failure).await?;
        assert_has(&request.comment_with("SyntaxError").await?.body, &["__main__.py", "line 2"]);
        Ok(())
    }

    #[tokio::test]
    async fn a_secret_value_is_healed_and_destroyed_and_never_shown() -> Result<()> {
        let (repo, project) = start("secret", "install: false").await?;
        let rules = "drift: heal\n    removed: delete";
        let project = project
            .edit("stackhook.yaml", "apply: manual", rules)
            .edit("stackhook.yaml", "Welcome", "${{ secrets.ssm./stackhook/secrets/$REPO }}")
            .edit(PROGRAM, "require(\"banner\")", "require_secret(\"banner\")");
        put_secret(repo.world(), repo.name(), "members-only").await?;
        repo.deploy(&project.files()).await?;
        applied_row(&repo, "site").await?;

        let put = repo.world().ssm().put_parameter().name(format!("/{}/banner", repo.name()));
        put.value("Defaced").r#type("String".into()).overwrite(true).send().await?;
        assert_has(&repo.cli(&["drift"]).await?.succeeded()?, &["1 healed"]);
        assert_eq!(banner(&repo).await?.as_deref(), Some("members-only"));

        let emptied = format!("version: 1\nstacks: {{}}\nrules:\n  - {rules}\n");
        let request = repo.propose(&[("stackhook.yaml", &emptied)]).await?;
        request.planned().await?;
        request.comment_with("delete banner").await?;
        repo.applied(&request.merge().await?).await?;
        assert_eq!(banner(&repo).await?, None);
        assert_unseen(&repo, &["members-only"]).await
    }

    #[tokio::test]
    async fn the_user_s_backend_loses_a_vanished_job_s_lock() -> Result<()> {
        let (world, gate) = (World::quick().await?, Gate::new()?);
        let repo = world.with_patience(Duration::from_secs(240)).repository("stacks").await?;
        let (world, bucket) = (repo.world(), repo.name());
        make_bucket(world, bucket).await?;
        let endpoint = &world.description().aws_endpoint;
        let keys = format!(
            "name: $REPO\ninstall: false\n\
             backend: s3://$REPO?endpoint={endpoint}&s3ForcePathStyle=true&awssdk=v1\n\
             env: {{ AWS_ACCESS_KEY_ID: test, AWS_SECRET_ACCESS_KEY: test }}"
        );
        let program = format!(
            "import os, pulumi\nif not pulumi.runtime.is_dry_run(): os.system('{}')\n\
             pulumi.export('done', True)\n",
            gate.command()
        );
        let project = Project::example("pulumi")?
            .edit("stackhook.yaml", "apply: manual", "apply: both")
            .with(PROGRAM, &program)
            .keys("site", &keys);
        let request = repo.propose(&project.files()).await?;
        request.planned().await?;
        assert!(
            objects(world, bucket, ".pulumi/stacks").await?.is_empty(),
            "a plan makes no stack"
        );

        let commit = request.merge().await?;
        gate.kill(&repo, &commit).await?;
        assert!(!objects(world, bucket, ".pulumi/locks").await?.is_empty());
        apply_again(&request, &commit).await?;
        assert!(objects(world, bucket, ".pulumi/locks").await?.is_empty());
        assert_eq!(applied_row(&repo, "site").await?["outputs"]["done"], "true");
        Ok(())
    }
}
