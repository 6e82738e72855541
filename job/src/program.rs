//! Finds a tool in the image, or fetches the pinned version and checks it.

use std::fs::{self, File};
use std::io::Write as _;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::digest;

use crate::context::Context;
use crate::tool::{Doing, Error, Result};

/// Stands in for `https://` in the address of every release.
const MIRROR_VARIABLE: &str = "STACKHOOK_TOOL_MIRROR";
const PATIENCE: Duration = Duration::from_secs(30);
const ATTEMPTS: u32 = 3;

/// A program that an engine needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Program<'a> {
    /// Its name on the `PATH`.
    pub(crate) name: &'a str,
    /// The arguments that make it print its version.
    pub(crate) version_args: &'a [&'a str],
    /// The version to fetch when none is pinned and the image lacks the program.
    pub(crate) fallback: Option<&'a str>,
    /// Where a version is published for Linux on `amd64` or `arm64`, in that order of arguments.
    pub(crate) release: fn(&str, &str) -> Release,
}

/// One version of a program, as its makers publish it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Release {
    /// The `https://` address of a `.zip` or `.tar.gz`.
    pub(crate) archive: String,
    /// The address of its SHA-256, alone or in a list as `sha256sum` writes it.
    pub(crate) checksums: String,
    /// The program's path in the archive. The rest is unpacked around it.
    pub(crate) path: String,
}

impl Context {
    /// The path of `program`: the image's if its version will do, and otherwise a fetched one.
    pub(crate) async fn program(&self, program: Program<'_>) -> Result<PathBuf> {
        let (name, common) = (program.name, &self.order.spec.common);
        let pin = common.version.as_deref();
        if let Some(path) = self.on_path(name) {
            let Some(version) = pin else { return Ok(path) };
            let said = self.command(&path).args(program.version_args).quiet().capture().await?;
            if tells_version(&String::from_utf8_lossy(&said.stdout), version) {
                return Ok(path);
            }
        }
        let Some(version) = pin.or(program.fallback) else {
            return Err(Error::Failed(format!(
                "The job's image has no `{name}`. Set `version` to have it fetched, choose an \
                 `image` that has it, or install it in `setup`."
            )));
        };
        let sha256 = common.version_sha256.as_deref().filter(|_| pin.is_some());
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let release = (program.release)(version, architecture);
        let fetched = tokio::select! {
            fetched = self.fetch(name, &release, sha256) => fetched,
            () = self.interrupted() => return Err(Error::Interrupted),
        };
        fetched.map_err(|error| {
            Error::Failed(format!(
                "The job's image has no `{name}` {version}, and it could not be fetched. {error}\n\
                 Check `version`, set `{MIRROR_VARIABLE}` in `env`, or choose an `image` that has it."
            ))
        })
    }

    /// Where `name` is on the `PATH` that commands get.
    fn on_path(&self, name: &str) -> Option<PathBuf> {
        let runs = |path: &PathBuf| {
            fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        };
        std::env::split_paths(self.variable("PATH")?).map(|folder| folder.join(name)).find(runs)
    }

    async fn fetch(&self, name: &str, release: &Release, pin: Option<&str>) -> Result<PathBuf> {
        let folder = self.scratch.join("programs").join(name);
        fs::create_dir_all(&folder).doing("make a folder for it")?;
        let (url, archive) = (self.mirrored(&release.archive), folder.with_extension("archive"));
        let file_name = url.rsplit('/').next().unwrap_or_default();
        self.log(&format!("Fetching {url}"));
        let expected = match pin {
            Some(pin) => pin.to_owned(),
            None => {
                let url = self.mirrored(&release.checksums);
                download(&url, &archive).await?;
                let list = fs::read_to_string(&archive).doing("read the checksums")?;
                checksum(&list, file_name)
                    .ok_or_else(|| Error::Failed(format!("{url} does not list {file_name}.")))?
            }
        };
        let actual = download(&url, &archive).await?;
        if actual != expected {
            return Err(Error::Failed(format!(
                "The SHA-256 of {url} is {actual}, and should be {expected}."
            )));
        }
        let file = File::open(&archive).doing("open the archive")?;
        if file_name.ends_with(".zip") {
            zip::ZipArchive::new(file)
                .and_then(|mut zip| zip.extract(&folder))
                .doing("unzip it")?;
        } else {
            let mut tar = tar::Archive::new(flate2::read::GzDecoder::new(file));
            tar.unpack(&folder).doing("unpack it")?;
        }
        let path = folder.join(&release.path);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755))
            .doing(&format!("find {} in the archive", release.path))?;
        Ok(path)
    }

    fn mirrored(&self, url: &str) -> String {
        let mirror = self.variable(MIRROR_VARIABLE).filter(|mirror| !mirror.is_empty());
        match mirror.zip(url.strip_prefix("https://")) {
            Some((mirror, rest)) => format!("{}/{rest}", mirror.trim_end_matches('/')),
            None => url.to_owned(),
        }
    }
}

/// Writes what `url` has to `file`, and gives its SHA-256.
async fn download(url: &str, file: &Path) -> Result<String> {
    let client = reqwest::Client::builder().connect_timeout(PATIENCE).read_timeout(PATIENCE);
    let client = client.build().doing("set up HTTPS")?;
    let mut attempt = 1;
    loop {
        let mut file = File::create(file).doing("store the download")?;
        let mut hash = digest::Context::new(&digest::SHA256);
        let mut answer = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
        let error = loop {
            let chunk = match answer {
                Ok(ref mut answer) => answer.chunk().await,
                Err(error) => break error,
            };
            match chunk {
                Ok(Some(chunk)) => {
                    hash.update(&chunk);
                    file.write_all(&chunk).doing("store the download")?;
                }
                Ok(None) => return Ok(hex::encode(hash.finish())),
                Err(error) => break error,
            }
        };
        if attempt == ATTEMPTS || error.status().is_some_and(|status| status.is_client_error()) {
            return Err(error.without_url()).doing(&format!("get {url}"));
        }
        tokio::time::sleep(Duration::from_millis(300) * attempt).await;
        attempt += 1;
    }
}

/// Whether the first line of `text` names `version`. Later lines may advertise a newer one.
fn tells_version(text: &str, version: &str) -> bool {
    let line = text.trim_start().lines().next().unwrap_or_default();
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '-');
    words.any(|word| word.strip_prefix('v').unwrap_or(word) == version)
}

fn checksum(list: &str, file_name: &str) -> Option<String> {
    list.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digits = words.next().filter(|digits| digits.len() == 64)?;
        let named = words.next().and_then(|name| name.rsplit(['/', '*']).next());
        named.is_none_or(|name| name == file_name).then(|| digits.to_ascii_lowercase())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_version_will_do() {
        assert!(tells_version("OpenTofu v1.11.5\non linux_amd64", "1.11.5"));
        assert!(tells_version("v3.19.0+g3d8990f", "3.19.0"));
        assert!(!tells_version("Terraform v1.11.50", "1.11.5"));
        assert!(!tells_version("Terraform v1.11.5-rc1", "1.11.5"));
        assert!(!tells_version("Terraform v1.9.0\nThe latest is 1.11.5", "1.11.5"));
    }

    #[test]
    fn the_checksum_is_that_of_the_file() {
        let (a, b) = ("a".repeat(64), "b".repeat(64));
        let list = format!("{a}  tool.zip.sig\r\n{b} *tool.zip\n");
        assert_eq!(checksum(&list, "tool.zip"), Some(b));
        assert_eq!(checksum(&list, "other.zip"), None);
        assert_eq!(checksum(&a, "any.zip"), Some(a));
    }
}
