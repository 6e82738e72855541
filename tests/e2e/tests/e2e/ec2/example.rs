//! `examples/ec2`, from a request to the instances, under the template's own roles.

use std::fs;

use anyhow::Result;
use stackhook_world::harness::{APPLY, State, World};
use stackhook_world::tools::checkout;

use super::assert_says;

const FILES: [&str; 7] = [
    "stackhook.yaml",
    "machines.yaml",
    "web/appspec.yml",
    "web/web.service",
    "web/scripts/start.sh",
    "web/scripts/stop.sh",
    "web/site/index.html",
];

#[tokio::test]
async fn one_merge_provisions_pushes_and_deploys() -> Result<()> {
    let world = World::quick().await?;
    let (repo, aws) = (world.repository("ec2").await?, world.proxy()?);
    let read = |path| fs::read_to_string(checkout().join("examples/ec2").join(path));
    let texts = FILES.map(|path| read(path).unwrap().replace("web-machines", "$REPO-machines"));
    let files: Vec<_> = FILES.into_iter().zip(texts.iter().map(String::as_str)).collect();

    let request = repo.propose(&files).await?;
    request.planned().await?;
    request.comment_with("Files/site/index.html").await?;
    repo.applied(&request.merge().await?).await?;
    let outputs = world.outputs(&repo.stack("machines")).await?;
    let (application, group) = (&outputs["Application"], &outputs["Group"]);
    let pages = || aws.instance_files(application, "/srv/web/index.html");
    assert_eq!(pages().await?, [texts[6].as_str(); 2]);
    let started = "daemon-reload\nenable --now web\nis-active web\n";
    assert_eq!(aws.instance_files(application, "systemctl.log").await?, [started; 2]);

    let broken = [(FILES[4], "#!/bin/sh\necho port 8080 is taken\nexit 1\n"), (FILES[6], "new")];
    let request = repo.propose(&broken).await?;
    request.planned().await?;
    let plan = request.comment_with("Files/scripts/start.sh").await?.body;
    assert!(!plan.contains("Files/appspec.yml"), "{plan}");
    repo.status_ends(&request.merge().await?, APPLY, State::Failure).await?;
    let result = request.comment_with("port 8080 is taken").await?.body;
    assert_says(&result, &["in ApplicationStart, scripts/start.sh", "rolled back by"]);
    assert_eq!(pages().await?, [texts[6].as_str(); 2]);

    let larger = texts[1].replace("t3.micro", "t3.small");
    repo.deploy(&[(FILES[1], &larger), files[4]]).await?;
    assert_eq!(aws.refreshes(group).await?, ["Successful"]);
    assert_eq!(aws.instance_versions(group).await?, ["2"; 2]);
    assert_eq!(pages().await?, ["new"; 2]);
    world.settle().await?;
    assert_says(&repo.cli(&["drift"]).await?.succeeded()?, &["Checked 3 instances"]);
    Ok(())
}
