//! The memory that it takes to stage, pack and push a bundle of 200 MB.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use stackhook_world::harness::{ForgeKind, MAIN, World, WorldOptions};

use super::print_against_aim;
use super::usage::peak_megabytes;

const BYTES: usize = 200 << 20;
const CONFIG: &str = "\
version: 1
stacks:
  machines:
    cloudformation: { template: machines.yaml }
  web:
    depends_on: [machines]
    ec2:
      codedeploy: { application: web, deployment_group: live, source: web }
";
const MACHINES: &str = "\
Resources:
  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties: { MinSize: '1', MaxSize: '1' }
  Application:
    Type: AWS::CodeDeploy::Application
    Properties: { ApplicationName: web }
  Live:
    Type: AWS::CodeDeploy::DeploymentGroup
    Properties:
      ApplicationName: !Ref Application
      DeploymentGroupName: live
      ServiceRoleArn: arn:aws:iam::000000000000:role/deploy
      AutoScalingGroups: [!Ref Group]
";
/// The instance adds up what it unpacked, which also checks every member's CRC.
const APPSPEC: &str = "version: 0.0\nos: linux\nhooks: { AfterInstall: [{ location: sum.sh }] }\n";
const SUM: &str = "cat \"$(dirname \"$0\")\"/data/* | wc -c > size\n";

pub async fn run() -> Result<()> {
    println!("\nA CodeDeploy bundle of 200 MB that does not compress, on Gitea; once each");
    for (name, files) in [("one file", 1), ("800 files", 800)] {
        let world = World::start(WorldOptions::new(ForgeKind::Gitea)).await?;
        let world = world.with_patience(Duration::from_secs(600));
        let repo = world.repository("bundle").await?;
        repo.git(&["config", "core.compression", "0"]).await?;
        repo.git(&["config", "core.bigFileThreshold", "100k"]).await?;
        let texts = [
            ("stackhook.yaml", CONFIG),
            ("machines.yaml", MACHINES),
            ("web/appspec.yml", APPSPEC),
            ("web/sum.sh", SUM),
        ];
        let write = |folder: &Path| repo.write(folder, &texts).and_then(|()| fill(folder, files));
        let commit = repo.edit(MAIN, write).await?;
        let began = Instant::now();
        repo.applied(&commit).await?;
        let time = began.elapsed().as_secs_f64();
        let sizes = world.proxy()?.instance_files("web", "size").await?;
        ensure!(sizes == [format!("{BYTES}\n")], "the instance got {sizes:?} bytes");

        println!("  {name}: deployed {time:.0} s after the push");
        for (function, work, aim) in
            [("applier", "pack and push", 128), ("dispatch", "stage", 1024)]
        {
            let peak = peak_megabytes(&world, function)?;
            let (name, figure) = (format!("  peak memory to {work}"), format!("{peak} MB"));
            print_against_aim(&name, figure, &format!("under {aim} MB"), peak < aim);
        }
    }
    Ok(())
}

fn fill(folder: &Path, files: usize) -> Result<()> {
    let (folder, mut random) = (folder.join("web/data"), fastrand::Rng::with_seed(1));
    fs::create_dir_all(&folder)?;
    let mut content = vec![0; BYTES / files];
    for number in 0..files {
        random.fill(&mut content);
        fs::write(folder.join(number.to_string()), &content)?;
    }
    Ok(())
}
