//! Servers that end, with everything they started, when their owner does.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

const START_LIMIT: Duration = Duration::from_secs(180);

/// Runs a shell script once its owner is gone.
///
/// The script waits for a pipe to close, so it also runs where `Drop` does not: after a kill, or
/// for a value in a `static`.
struct Cleanup(Child);

impl Cleanup {
    fn new(script: &str, argument: impl AsRef<std::ffi::OsStr>) -> Result<Self> {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "cleanup"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Ok(Self(shell.context("could not start `sh`")?))
    }

    fn run(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.run();
    }
}

/// A temporary folder that is removed however its owner ends.
pub struct Scratch {
    path: PathBuf,
    _cleanup: Cleanup,
}

impl Scratch {
    /// Makes an empty folder whose name includes `purpose`.
    pub fn new(purpose: &str) -> Result<Self> {
        let path = tempfile::Builder::new().prefix(&format!("stackhook-{purpose}-")).tempdir()?;
        let path = path.keep();
        // The second try is for a server that was still writing as it was killed.
        let cleanup =
            Cleanup::new(r#"rm -rf "$1"; [ ! -e "$1" ] || { sleep 1; rm -rf "$1"; }"#, &path)?;
        Ok(Self { path, _cleanup: cleanup })
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A program in a process group of its own, which ends as a whole.
pub struct Server {
    child: Child,
    cleanup: Cleanup,
    log: PathBuf,
}

impl Server {
    /// Starts `command` with its output in the file `log`, and waits until `health` answers.
    pub async fn start(command: Command, log: PathBuf, health: &str) -> Result<Self> {
        Self::start_with(command, log, health, &http_client()?).await
    }

    /// The same, for a server that only `http` trusts.
    pub async fn start_with(
        mut command: Command,
        log: PathBuf,
        health: &str,
        http: &reqwest::Client,
    ) -> Result<Self> {
        let output = File::create(&log)?;
        let child = command
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .process_group(0)
            .spawn()
            .with_context(|| format!("could not start {}", command.get_program().display()))?;
        let cleanup = Cleanup::new(r#"kill -s KILL -- "-$1""#, child.id().to_string())?;
        let mut server = Self { child, cleanup, log };
        server.wait_until_healthy(health, http).await?;
        Ok(server)
    }

    async fn wait_until_healthy(&mut self, health: &str, http: &reqwest::Client) -> Result<()> {
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                bail!("the server for {health} ended with {status}:\n{}", self.output());
            }
            if http.get(health).send().await.is_ok_and(|answer| answer.status().is_success()) {
                return Ok(());
            }
            if started.elapsed() > START_LIMIT {
                bail!("{health} did not answer in {START_LIMIT:?}:\n{}", self.output());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// The file that holds what the program has printed.
    pub fn log(&self) -> &Path {
        &self.log
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.cleanup.run();
        let _ = self.child.wait();
    }
}

/// A loopback port that is free now, for a program that cannot report the one it was given.
///
/// It is below the range that the system hands out by itself, so that no connection or other
/// listener takes it before the program has started.
pub fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000))
        .take(100)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("found no free port on loopback")
}

/// A client for servers on loopback: it ignores the machine's proxy and certificate authorities.
pub fn http_client() -> Result<reqwest::Client> {
    Ok(http_client_builder(None)?.build()?)
}

/// The settings of [`http_client`], trusting only `authority` (PEM).
pub fn http_client_builder(authority: Option<&str>) -> Result<reqwest::ClientBuilder> {
    let authority = authority.map(|pem| reqwest::Certificate::from_pem(pem.as_bytes()));
    Ok(reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(authority.transpose()?)
        .user_agent("stackhook-world")
        // Tests run on runtimes of their own, and a connection dies with the one that opened it.
        .pool_max_idle_per_host(0)
        .timeout(Duration::from_secs(180)))
}

/// Runs a program to its end and returns what it printed.
pub async fn output_of(command: impl Into<tokio::process::Command>) -> Result<String> {
    let mut command = command.into();
    let program = command.as_std().get_program().display().to_string();
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("could not start {program}"))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        bail!("{program} ended with {}:\n{printed}{errors}", output.status);
    }
    Ok(printed.trim().to_owned())
}
