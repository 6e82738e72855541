//! MiniStack, the AWS emulator, with IAM enforced.

use std::net::IpAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::config::{Credentials, SharedCredentialsProvider};
use url::Url;

use crate::process::{Scratch, Server, free_port};
use crate::tools::{Tool, checkout};

/// The region of the local world.
pub const REGION: &str = "us-east-1";
/// The account that [`KEY`] selects.
pub const ACCOUNT: &str = "000000000000";
/// The administrator's access key id, and its secret.
pub const KEY: &str = "test";

/// How to start MiniStack.
#[derive(Default)]
pub struct MiniStackOptions {
    /// Default: a free one.
    pub port: Option<u16>,
    /// Where functions send their AWS calls. Default: MiniStack itself.
    pub function_endpoint: Option<String>,
}

/// A running MiniStack. It ends on drop, with its Lambda processes.
pub struct MiniStack {
    url: String,
    server: Server,
    _folder: Scratch,
}

impl MiniStack {
    /// Starts an empty one.
    pub async fn start(options: MiniStackOptions) -> Result<Self> {
        let port = options.port.map_or_else(free_port, Ok)?;
        let url = format!("http://127.0.0.1:{port}");
        let function_endpoint = options.function_endpoint.unwrap_or_else(|| url.clone());
        require_loopback(&function_endpoint)?;

        let folder = Scratch::new("ministack")?;
        let home = folder.path();
        let mut command = Command::new(Tool::Emulator.program("python")?);
        command
            .arg(checkout().join("tests/world/tools/emulator.py"))
            .current_dir(home)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .envs([("HOME", home), ("TMPDIR", home)])
            .envs([("STATE_DIR", home.join("state")), ("S3_DATA_DIR", home.join("s3"))])
            .env("DOCKER_HOST", format!("unix://{}", home.join("no-docker").display()))
            .env("GATEWAY_PORT", port.to_string())
            .envs([("BIND_HOST", "127.0.0.1"), ("AUTH", "true")])
            .envs([("SFTP_ENABLED", "0"), ("IOT_MTLS_ENABLED", "0")])
            // Functions inherit these two. Without them they would call real AWS.
            .env("AWS_ENDPOINT_URL", function_endpoint)
            .env("AWS_EC2_METADATA_DISABLED", "true");
        let health = format!("{url}/_ministack/health");
        let server = Server::start(command, home.join("ministack.log"), &health).await?;
        Ok(Self { url, server, _folder: folder })
    }

    /// Its own address, past any proxy.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The file that it logs to.
    pub fn log(&self) -> &Path {
        self.server.log()
    }

    /// Settings for SDK clients that call it directly, as the administrator.
    pub async fn sdk_config(&self) -> SdkConfig {
        sdk_config(&self.url).await
    }
}

/// Settings for SDK clients that call `endpoint` as the administrator.
///
/// Nothing is read from the machine's own AWS settings.
pub async fn sdk_config(endpoint: &str) -> SdkConfig {
    sdk_config_as(endpoint, Credentials::new(KEY, KEY, None, None, "world"))
}

/// Settings for SDK clients that call `endpoint` with these keys.
pub fn sdk_config_as(endpoint: &str, keys: Credentials) -> SdkConfig {
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static(REGION))
        .endpoint_url(endpoint)
        .credentials_provider(SharedCredentialsProvider::new(keys))
        .build()
}

/// Refuses an address that could lead off this machine.
pub fn require_loopback(endpoint: &str) -> Result<()> {
    let url = Url::parse(endpoint).ok();
    let host = url.as_ref().and_then(Url::host_str).and_then(|host| host.parse::<IpAddr>().ok());
    ensure!(
        host.is_some_and(|host| host.is_loopback()),
        "the local world only talks to loopback, such as http://127.0.0.1:PORT, not to `{endpoint}`"
    );
    Ok(())
}
