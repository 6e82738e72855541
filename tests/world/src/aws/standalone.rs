//! An emulator behind the proxy, for tests that need AWS and no installation.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::proxy::{AwsProxy, ProxyConfig};
use crate::ministack::{MiniStack, MiniStackOptions};
use crate::process::free_port;
use crate::tools::Tool;

/// An empty AWS of its own. It ends on drop.
pub struct StandaloneAws {
    /// Where calls go.
    pub proxy: AwsProxy,
    /// What is behind it.
    pub emulator: MiniStack,
}

impl StandaloneAws {
    /// Starts both on the current runtime.
    pub async fn start() -> Result<Self> {
        let port = free_port()?;
        let upstream = (Ipv4Addr::LOCALHOST, port).into();
        let proxy = AwsProxy::start(ProxyConfig {
            port: 0,
            upstream,
            api_models: Some(installed_api_models()?),
        })
        .await?;
        let options = MiniStackOptions { port: Some(port), function_endpoint: Some(proxy.url()) };
        Ok(Self { proxy, emulator: MiniStack::start(options).await? })
    }
}

/// The folder of API models that was installed with the emulator.
pub fn installed_api_models() -> Result<PathBuf> {
    Tool::Emulator.program("python")?;
    let pythons = fs::read_dir(Tool::Emulator.folder().join("lib"))?.flatten();
    let mut folders = pythons.map(|python| python.path().join("site-packages/botocore/data"));
    folders.find(|folder| folder.is_dir()).context("the emulator was installed without botocore")
}
