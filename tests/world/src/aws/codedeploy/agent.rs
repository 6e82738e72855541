//! The CodeDeploy agent of one instance, whose disk is a folder.
//!
//! Files are installed below that folder. Hooks are real processes of the test's own user, with the
//! folder as their home, and a `systemctl` that only notes its arguments in `systemctl.log` there.

use std::fs;
use std::io::Cursor;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use serde_json::{Value, json};
use stackhook_domain::model::path;
use stackhook_domain::yaml::{self, Node};
use tokio::process::Command;

use super::text;

const EVENTS: [&str; 7] = [
    "ApplicationStop",
    "DownloadBundle",
    "BeforeInstall",
    "Install",
    "AfterInstall",
    "ApplicationStart",
    "ValidateService",
];
const SYSTEMCTL: &str = "#!/bin/sh\necho \"$*\" >> \"$HOME/systemctl.log\"\n";
const LOG_TAIL_CHARS: usize = 4096;
/// Holds the id of the last deployment that succeeded here.
const LAST_SUCCESS: &str = "agent/last-success";
/// Lists the files that the last deployment installed, which the next one removes.
const INSTALLED: &str = "agent/installed";

pub(super) struct Agent {
    disk: PathBuf,
    info: Value,
    /// The script that runs, and what the event's scripts have written.
    script: String,
    log: String,
}

/// `relative` below `root`, which it cannot leave.
pub(super) fn inside(root: &Path, relative: &str) -> Result<PathBuf> {
    let below = path::join("", relative.trim_start_matches('/'));
    Ok(root.join(below.with_context(|| format!("{relative} is outside the instance"))?))
}

fn appspec(archive: &Path) -> Result<Node> {
    let bytes = fs::read(archive.join("appspec.yml")).context(
        "The CodeDeploy agent did not find an AppSpec file within the unpacked revision",
    )?;
    Ok(yaml::parse_tolerant("appspec.yml", &bytes).map_err(|problem| anyhow!("{problem}"))?.0)
}

fn list(node: Option<&Node>) -> &[Node] {
    node.and_then(Node::as_list).unwrap_or_default()
}

fn field<'a>(node: &'a Node, key: &str) -> Result<&'a str> {
    node.get(key).and_then(Node::as_str).with_context(|| format!("The AppSpec file has no {key}"))
}

impl Agent {
    pub(super) fn new(disk: PathBuf, info: Value) -> Self {
        Self { disk, info, script: String::new(), log: String::new() }
    }

    fn archive(&self, deployment: &str) -> PathBuf {
        self.disk.join("agent").join(deployment)
    }

    /// Goes through the lifecycle events up to the first that fails, and reports them.
    pub(super) async fn deploy(mut self, bundle: Result<Bytes>) -> Vec<Value> {
        let mut events = Vec::new();
        for event in EVENTS {
            (self.script, self.log) = Default::default();
            let result = self.event(event, &bundle).await;
            let status = if result.is_ok() { "Succeeded" } else { "Failed" };
            let tail: String = self
                .log
                .chars()
                .skip(self.log.chars().count().saturating_sub(LOG_TAIL_CHARS))
                .collect();
            let message = result.as_ref().map_or_else(ToString::to_string, |()| status.to_owned());
            let diagnostics =
                json!({ "scriptName": self.script, "message": message, "logTail": tail });
            events.push(json!({ "lifecycleEventName": event, "status": status, "diagnostics": diagnostics }));
            let is_excused =
                event == "ApplicationStop" && self.info["ignoreApplicationStopFailures"] == true;
            if result.is_err() && !is_excused {
                break;
            }
        }
        events
    }

    async fn event(&mut self, event: &str, bundle: &Result<Bytes>) -> Result<()> {
        let id = text(&self.info["deploymentId"]).to_owned();
        let archive = self.archive(&id);
        match event {
            // This one runs the scripts of the revision that is being replaced.
            "ApplicationStop" => match fs::read_to_string(self.disk.join(LAST_SUCCESS)) {
                Ok(last) => self.hooks(event, &self.archive(&last)).await,
                Err(_) => self.boot(),
            },
            "DownloadBundle" => {
                let bytes = bundle.as_ref().map_err(|error| anyhow!("{error}"))?.clone();
                let kind = text(&self.info["revision"]["s3Location"]["bundleType"]).to_owned();
                tokio::task::spawn_blocking(move || unpack(&kind, bytes, &archive)).await?
            }
            "Install" => self.install(&archive),
            "ValidateService" => {
                self.hooks(event, &archive).await?;
                Ok(fs::write(self.disk.join(LAST_SUCCESS), id)?)
            }
            _ => self.hooks(event, &archive).await,
        }
    }

    fn boot(&self) -> Result<()> {
        let tools = self.disk.join("agent/bin");
        fs::create_dir_all(&tools)?;
        fs::write(tools.join("systemctl"), SYSTEMCTL)?;
        Ok(fs::set_permissions(tools.join("systemctl"), fs::Permissions::from_mode(0o755))?)
    }

    async fn hooks(&mut self, event: &str, archive: &Path) -> Result<()> {
        let appspec = appspec(archive)?;
        for script in list(appspec.get("hooks").and_then(|hooks| hooks.get(event))) {
            let location = field(script, "location")?;
            self.script = location.to_owned();
            let file = inside(archive, location)?;
            ensure!(file.is_file(), "Script does not exist at specified location: {location}");
            // The agent does the same for a script that lacks its run bit.
            fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
            let mut command = Command::new("/bin/sh");
            (command.args(["-c", "\"$0\""]).arg(&file).current_dir(&self.disk).env_clear())
                .env("PATH", format!("{}/agent/bin:/usr/bin:/bin", self.disk.display()))
                .env("HOME", &self.disk)
                .env("LIFECYCLE_EVENT", event)
                .env("DEPLOYMENT_ID", text(&self.info["deploymentId"]))
                .env("APPLICATION_NAME", text(&self.info["applicationName"]))
                .env("DEPLOYMENT_GROUP_NAME", text(&self.info["deploymentGroupName"]))
                .stdin(Stdio::null())
                .kill_on_drop(true);
            let seconds = field(script, "timeout").unwrap_or("3600").parse()?;
            let output = tokio::time::timeout(Duration::from_secs(seconds), command.output()).await;
            let output = output.with_context(|| {
                format!("Script at specified location: {location} failed to complete in {seconds} seconds")
            })??;
            self.log += &format!("LifecycleEvent - {event}\nScript - {location}\n");
            for (stream, bytes) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
                let written = String::from_utf8_lossy(bytes);
                self.log.extend(written.lines().map(|line| format!("[{stream}]{line}\n")));
            }
            let code = output.status.code().unwrap_or(-1);
            ensure!(
                code == 0,
                "Script at specified location: {location} failed with exit code {code}"
            );
        }
        Ok(())
    }

    fn install(&self, archive: &Path) -> Result<()> {
        let mut copies = Vec::new();
        for copy in list(appspec(archive)?.get("files")) {
            let source = inside(archive, field(copy, "source")?)?;
            let mut destination = inside(&self.disk, field(copy, "destination")?)?;
            destination.extend(source.file_name().filter(|_| source.is_file()));
            gather(source, destination, &mut copies)?;
        }
        let record = self.disk.join(INSTALLED);
        for old in fs::read_to_string(&record).unwrap_or_default().lines() {
            _ = fs::remove_file(old);
        }
        let mut installed = String::new();
        for (source, destination) in copies {
            match self.info["fileExistsBehavior"].as_str().unwrap_or("DISALLOW") {
                "RETAIN" if destination.exists() => continue,
                "DISALLOW" if destination.exists() => bail!(
                    "The deployment failed because a specified file already exists at this location: /{}",
                    destination.strip_prefix(&self.disk)?.display()
                ),
                _ => {}
            }
            fs::create_dir_all(destination.parent().context("no folder")?)?;
            fs::copy(source, &destination)?;
            installed += &format!("{}\n", destination.display());
            fs::write(&record, &installed)?;
        }
        Ok(())
    }
}

fn unpack(kind: &str, bytes: Bytes, into: &Path) -> Result<()> {
    let bytes = Cursor::new(bytes);
    match kind {
        "zip" => zip::ZipArchive::new(bytes)?.extract(into)?,
        "tgz" => tar::Archive::new(flate2::read::GzDecoder::new(bytes)).unpack(into)?,
        _ => tar::Archive::new(bytes).unpack(into)?,
    }
    Ok(())
}

/// Pairs each file at or below `source` with where it goes.
fn gather(
    source: PathBuf,
    destination: PathBuf,
    copies: &mut Vec<(PathBuf, PathBuf)>,
) -> Result<()> {
    if source.is_file() {
        copies.push((source, destination));
        return Ok(());
    }
    for member in fs::read_dir(&source).context("No such file or directory in the revision")? {
        let member = member?;
        gather(member.path(), destination.join(member.file_name()), copies)?;
    }
    Ok(())
}
