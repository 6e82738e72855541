//! A bare repository. Reads go through one long-lived `git cat-file`, so they start no process.

mod history;
mod trees;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest;
use flate2::Compression;
use flate2::write::ZlibEncoder;

pub(super) use history::{Commit, Signature};
pub(super) use trees::{Change, Edit, Entry};

/// The id that hooks give for a ref that does not exist.
pub(super) const ZEROS: &str = "0000000000000000000000000000000000000000";

const CONFIG: &str = "[core]\nbare = true\nrepositoryformatversion = 0\nfsync = none\n\
    [gc]\nauto = 0\n[uploadpack]\nallowAnySHA1InWant = true\nallowFilter = true\n\
    [receive]\nautogc = false\nadvertisePushOptions = true\n\
    hideRefs = refs/pull\nhideRefs = refs/merge-requests\n";

type Cache<T> = RefCell<HashMap<String, T>>;

pub(super) struct Git {
    dir: PathBuf,
    reader: RefCell<Option<Reader>>,
    headers: Cache<Header>,
    commits: Cache<Arc<Commit>>,
    trees: Cache<Arc<[Entry]>>,
    merges: Cache<Option<String>>,
}

/// What an object is.
#[derive(Clone)]
pub(super) struct Header {
    pub sha: String,
    pub kind: String,
    pub size: usize,
}

impl Git {
    /// Makes an empty repository. A fork shares its parent's objects, as forges' networks do.
    pub(super) fn init(dir: PathBuf, branch: &str, parent: Option<&Git>) -> Result<Self> {
        fs::create_dir_all(dir.join("refs"))?;
        fs::write(dir.join("config"), CONFIG)?;
        match parent {
            Some(git) => std::os::unix::fs::symlink(git.dir.join("objects"), dir.join("objects"))?,
            None => fs::create_dir(dir.join("objects"))?,
        }
        let git = Self {
            dir,
            reader: RefCell::default(),
            headers: Cache::default(),
            commits: Cache::default(),
            trees: Cache::default(),
            merges: Cache::default(),
        };
        git.set_head(branch)?;
        Ok(git)
    }

    /// `git` in this repository, deaf to the user's own settings.
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_DIR", &self.dir).current_dir(&self.dir);
        command
    }

    pub(super) fn set_head(&self, branch: &str) -> Result<()> {
        Ok(fs::write(self.dir.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?)
    }

    /// Moves refs, or deletes those with no commit, all or none.
    pub(super) fn set_refs(&self, refs: &[(&str, Option<&str>)]) -> Result<()> {
        ensure!(refs.iter().all(|(name, _)| !name.contains('\0')), "a ref's name has a NUL");
        let line = |(name, sha): &(&str, Option<&str>)| match sha {
            Some(sha) => format!("update {name}\0{sha}\0\0"),
            None => format!("delete {name}\0\0"),
        };
        let input: String = refs.iter().map(line).collect();
        run(self.command().args(["update-ref", "-z", "--stdin"]), input.as_bytes()).map(drop)
    }

    pub(super) fn refs(&self) -> Result<BTreeMap<String, String>> {
        let format = "--format=%(refname) %(objectname)";
        let listing = String::from_utf8(run(self.command().args(["for-each-ref", format]), &[])?)?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, sha)| (name.into(), sha.into())).collect())
    }

    /// An archive, which obeys `export-ignore` and `export-subst` as a forge's does.
    pub(super) fn archive(
        &self,
        sha: &str,
        format: &str,
        top: &str,
        path: Option<&str>,
    ) -> Result<Vec<u8>> {
        let (format, prefix) = (format!("--format={format}"), format!("--prefix={top}/"));
        let arguments = ["--literal-pathspecs", "archive", &format, &prefix, sha, "--"];
        run(self.command().args(arguments).args(path), &[])
    }

    /// Looks an object up by its id, whole or shortened.
    pub(super) fn header(&self, id: &str) -> Option<Header> {
        if let Some(header) = self.headers.borrow().get(id) {
            return Some(header.clone());
        }
        let (header, _) = self.ask("info", id).ok()??;
        self.headers.borrow_mut().insert(header.sha.clone(), header.clone());
        Some(header)
    }

    /// An object's bytes, if it exists and is of this kind.
    pub(super) fn read(&self, id: &str, kind: &str) -> Option<Vec<u8>> {
        let (header, bytes) = self.ask("contents", id).ok()??;
        (header.kind == kind).then_some(bytes)
    }

    fn ask(&self, verb: &str, id: &str) -> Result<Option<(Header, Vec<u8>)>> {
        if !(4..=40).contains(&id.len()) || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let mut slot = self.reader.borrow_mut();
        let mut reader = slot.take().map_or_else(|| Reader::start(self.command()), Ok)?;
        let answer = reader.ask(verb, id)?;
        *slot = Some(reader);
        Ok(answer)
    }

    /// Stores a loose object, and gives its id.
    pub(super) fn write(&self, kind: &str, bytes: &[u8]) -> Result<String> {
        let object = [format!("{kind} {}\0", bytes.len()).as_bytes(), bytes].concat();
        let sha = hex::encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &object));
        let folder = self.dir.join("objects").join(&sha[..2]);
        let file = folder.join(&sha[2..]);
        if !file.exists() {
            let mut packed = ZlibEncoder::new(Vec::new(), Compression::none());
            packed.write_all(&object)?;
            fs::create_dir_all(folder)?;
            fs::write(file, packed.finish()?)?;
        }
        Ok(sha)
    }
}

struct Reader {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Reader {
    fn start(mut git: Command) -> Result<Self> {
        git.args(["cat-file", "--batch-command"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = git.stderr(Stdio::null()).spawn().context("starting git")?;
        let output = BufReader::new(child.stdout.take().context("git has no output")?);
        Ok(Self { child, output })
    }

    fn ask(&mut self, verb: &str, id: &str) -> Result<Option<(Header, Vec<u8>)>> {
        let input = self.child.stdin.as_mut().context("git has no input")?;
        input.write_all(format!("{verb} {id}\n").as_bytes())?;
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "git cat-file has ended");
        let [sha, kind, size] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let header = Header { sha: sha.into(), kind: kind.into(), size: size.parse()? };
        let mut bytes = Vec::new();
        if verb == "contents" {
            bytes.resize(header.size + 1, 0);
            self.output.read_exact(&mut bytes)?;
            bytes.pop();
        }
        Ok(Some((header, bytes)))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // Waiting closes its input first, which ends it.
        let _ = self.child.wait();
    }
}

/// Runs a command to its end, and gives its output.
pub(super) fn run(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("starting git")?;
    let mut stdin = child.stdin.take().context("git has no input")?;
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output()
    })?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}
