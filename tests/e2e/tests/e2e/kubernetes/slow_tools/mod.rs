//! Longer stories, each in a namespace of its own.

mod manifests;
mod policies;
mod tools;

use anyhow::Result;
use serde_json::Value;
use stackhook_world::harness::{Files, Repo, World};
use stackhook_world::kubernetes::Cluster;

/// A repository with one target, on the shared cluster.
struct Scene {
    repo: Repo,
    cluster: Cluster,
    setting: String,
}

impl Scene {
    async fn start(purpose: &str) -> Result<Self> {
        let (world, cluster) = tokio::try_join!(World::quick(), Cluster::shared())?;
        let (repo, setting) = (world.repository(purpose).await?, cluster.setting(&world).await?);
        Ok(Self { repo, cluster, setting })
    }

    fn config(&self, rest: &str) -> String {
        format!("version: 1\ntargets:\n  main:\n    cluster: {}\n{rest}", self.setting)
    }

    /// An object in the namespace that has the repository's name.
    fn path(&self, plural: &str, name: &str) -> String {
        let api = match plural {
            "deployments" => "apis/apps/v1",
            "jobs" => "apis/batch/v1",
            "widgets" => "apis/example.com/v1",
            _ => "api/v1",
        };
        format!("/{api}/namespaces/{}/{plural}/{name}", self.repo.name())
    }

    async fn get(&self, plural: &str, name: &str) -> Result<Value> {
        self.cluster.get(&self.path(plural, name)).await
    }

    async fn played<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cluster.with_controllers(self.repo.name(), work).await
    }

    async fn deploy(&self, files: Files<'_>) -> Result<String> {
        self.played(self.repo.deploy(files)).await
    }

    /// Stores a secret at `/stackhook/secrets/$REPO`.
    async fn store_secret(&self, value: &str) -> Result<()> {
        let name = format!("/stackhook/secrets/{}", self.repo.name());
        let put = self.repo.world().ssm().put_parameter().name(name).value(value);
        put.r#type("SecureString".into()).overwrite(true).send().await?;
        Ok(())
    }

    async fn has_no_drift(&self) -> Result<()> {
        let scan = self.repo.cli(&["drift"]).await?.succeeded()?;
        assert!(scan.contains("no drift") && !scan.contains("healed"), "{scan}");
        Ok(())
    }
}
