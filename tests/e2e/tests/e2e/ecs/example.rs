//! `examples/ecs`, as it is.

mod slow_tools {
    use std::fs;

    use anyhow::Result;
    use serde_json::json;
    use stackhook_world::aws::EcsClient;
    use stackhook_world::harness::World;
    use stackhook_world::ministack::ACCOUNT;
    use stackhook_world::tools::checkout;

    const FILES: [&str; 5] =
        ["stackhook.yaml", "platform.yaml", "balancer.yaml", "web/task.yaml", "web/service.yaml"];
    const SANDBOX: &str = "eu-north-1";

    #[tokio::test]
    async fn it_deploys_and_gives_a_request_its_own_service() -> Result<()> {
        let world = World::quick().await?;
        let repo = world.repository("ecs-example").await?;
        let ecs = EcsClient::new(&world.description().aws_endpoint)?;
        let (sandbox, sandbox_ecs) = (world.at(ACCOUNT, SANDBOX), ecs.in_region(SANDBOX));
        let texts = FILES
            .map(|path| fs::read_to_string(checkout().join("examples/ecs").join(path)).unwrap());
        let files: Vec<_> = FILES.into_iter().zip(texts.iter().map(String::as_str)).collect();

        // The first plan has neither a cluster nor any output to go by.
        let request = repo.propose(&files).await?;
        request.planned().await?;
        request.comment_with("create web (AWS::ECS::Service)").await?;
        repo.applied(&request.merge().await?).await?;
        let cluster = &world.outputs("platform").await?["Cluster"];
        assert_eq!(ecs.service(cluster, "web").await?["runningCount"], 2);

        let request =
            repo.propose(&[(FILES[0], &texts[0].replace("nginx:1.27", "nginx:1.28"))]).await?;
        request.comment_with("(http://").await?;
        let [copy, balancer] =
            ["web", "balancer"].map(|name| format!("{name}-r{}", request.number));
        let sandbox_cluster = &sandbox.outputs("platform").await?["Cluster"];
        let service = sandbox_ecs.service(sandbox_cluster, &copy).await?;
        let group = &sandbox.outputs(&balancer).await?["TargetGroup"];
        assert_eq!(service["loadBalancers"][0]["targetGroupArn"], **group);
        assert!(service["taskDefinition"].to_string().contains(&format!("/{copy}:1")), "{service}");
        assert_eq!(sandbox_ecs.image(sandbox_cluster, &copy).await?, "nginx:1.28");
        assert_eq!(ecs.image(cluster, "web").await?, "nginx:1.27");

        repo.applied(&request.merge().await?).await?;
        assert_eq!(ecs.image(cluster, "web").await?, "nginx:1.28");
        repo.wait_until("the copies to go", || async {
            Ok(sandbox.stack(&balancer).await?.is_none())
        })
        .await?;
        assert_eq!(sandbox_ecs.service(sandbox_cluster, &copy).await?["status"], "INACTIVE");
        let revisions =
            sandbox_ecs.call("ListTaskDefinitions", json!({ "familyPrefix": copy })).await?;
        assert_eq!(revisions["taskDefinitionArns"], json!([]));
        Ok(())
    }
}
