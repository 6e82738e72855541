//! The same stacks as a Sceptre project.

use std::fs;

use anyhow::Result;
use stackhook_world::harness::World;
use stackhook_world::harness::tenants::{SHARED, TENANT, name};
use stackhook_world::ministack::{KEY, REGION};
use stackhook_world::process::Scratch;
use stackhook_world::tools::Tool;
use tokio::process::Command;

/// What Sceptre starts the stacks' names with: the project's code and the group.
pub const PREFIX: &str = "peer-app";

pub struct Sceptre {
    project: Scratch,
    endpoint: String,
}

impl Sceptre {
    pub fn new(world: &World, count: usize) -> Result<Self> {
        let endpoint = world.description().aws_endpoint.clone();
        let sceptre = Self { project: Scratch::new("sceptre")?, endpoint };
        sceptre.write("templates/shared.yaml", SHARED)?;
        sceptre.write("templates/tenant.yaml", TENANT)?;
        sceptre.write("config/config.yaml", &format!("project_code: peer\nregion: {REGION}\n"))?;
        sceptre.write("config/app/shared.yaml", "template: { path: shared.yaml }\n")?;
        (0..count).try_for_each(|number| sceptre.set_timeout(number, number))?;
        Ok(sceptre)
    }

    pub fn set_timeout(&self, tenant: usize, timeout: usize) -> Result<()> {
        let config = format!(
            "template: {{ path: tenant.yaml }}\nparameters:\n  Timeout: '{timeout}'\n  \
             Delay: !stack_output app/shared.yaml::Delay\n"
        );
        self.write(&format!("config/app/{}.yaml", name(tenant)), &config)
    }

    /// Launches everything, or one tenant. `!stack_output` fails under `--ignore-dependencies`.
    pub async fn launch(&self, tenant: Option<usize>) -> Result<()> {
        let mut command = Command::new(Tool::Sceptre.program("sceptre")?);
        command
            .current_dir(self.project.path())
            .env_clear()
            .env("HOME", self.project.path())
            .env("AWS_ENDPOINT_URL", &self.endpoint)
            .envs([("AWS_DEFAULT_REGION", REGION), ("AWS_EC2_METADATA_DISABLED", "true")])
            .envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", KEY)])
            .args(["launch", "--yes"])
            .arg(tenant.map_or("app".to_owned(), |tenant| format!("app/{}.yaml", name(tenant))));
        super::succeeded(command.kill_on_drop(true).output().await?)
    }

    fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = self.project.path().join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(fs::write(path, text)?)
    }
}
