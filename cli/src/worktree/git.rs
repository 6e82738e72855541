//! Asks Git what it would commit, so that ignore rules, line endings, links and run bits are its own.
//!
//! The work tree is staged into a copy of the index, with new objects in a temporary folder. The
//! repository is not changed, and only files that differ from the index are hashed.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use stackhook_domain::ids::Sha;
use stackhook_domain::tree::{File, Mode, Tree};
use tempfile::TempDir;

use super::{Blob, within_limit};

/// A staged copy of a work tree.
pub(super) struct Git {
    root: PathBuf,
    scratch: TempDir,
}

/// The top of the work tree that `dir` is in; `None` if there is none, or no Git.
pub(super) fn top_level(dir: &Path) -> Result<Option<PathBuf>> {
    let output = match git(dir).args(["rev-parse", "--show-toplevel"]).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        output => output.context("cannot run git")?,
    };
    if String::from_utf8_lossy(&output.stderr).contains("not a git repository") {
        return Ok(None);
    }
    Ok(Some(line(&succeeded(output)?).into()))
}

/// Whether the repository around `dir` ignores it.
pub(super) fn is_ignored(dir: &Path) -> Result<bool> {
    Ok(git(dir)
        .args(["check-ignore", "--quiet", "."])
        .output()
        .context("cannot run git")?
        .status
        .success())
}

impl Git {
    /// Stages everything below `root`.
    pub(super) fn stage(root: &Path) -> Result<Self> {
        let scratch = TempDir::new().context("cannot make a temporary folder")?;
        let ask = ["rev-parse", "--git-path", "index", "--git-path", "objects"];
        let own = line(&run(git(root).args(ask), "")?);
        let (index, objects) = own.split_once('\n').context("Git does not say where it is")?;
        prepare(scratch.path(), &root.join(index), &root.join(objects))
            .context("cannot copy Git's index")?;
        let staged = Self { root: root.to_owned(), scratch };
        let settings = ["core.safecrlf=false", "core.splitIndex=false", "core.looseCompression=0"];
        let mut add = staged.command();
        run(
            add.args(settings.iter().flat_map(|setting| ["-c", setting]))
                .args(["add", "--all", "."]),
            "",
        )?;
        Ok(staged)
    }

    /// The files that were staged.
    pub(super) fn staged(&self) -> Result<Tree> {
        tree(&run(self.command().args(["ls-files", "--stage", "-z"]), "")?, 1)
    }

    /// The files of `commit`.
    pub(super) fn committed(&self, commit: &str) -> Result<Tree> {
        tree(&run(self.command().args(["ls-tree", "-r", "-z", commit]), "")?, 2)
    }

    /// The commit that `reference` names.
    pub(super) fn commit(&self, reference: &str) -> Result<String> {
        let name = format!("{reference}^{{commit}}");
        let found = run(
            self.command().args(["rev-parse", "--verify", "--quiet", "--end-of-options", &name]),
            "",
        );
        Ok(line(&found.map_err(|_| {
            anyhow!("Git knows no branch or commit named `{reference}`; fetch it first")
        })?))
    }

    /// The commit where `HEAD` and `commit` parted.
    pub(super) fn merge_base(&self, commit: &str) -> Option<String> {
        run(self.command().args(["merge-base", "HEAD", commit]), "").ok().map(|found| line(&found))
    }

    /// Whether `commit` is `HEAD` or one of its ancestors.
    pub(super) fn contains(&self, commit: &Sha) -> bool {
        let ask = ["merge-base", "--is-ancestor", "--end-of-options", commit.as_str(), "HEAD"];
        run(self.command().args(ask), "").is_ok()
    }

    pub(super) fn sizes(&self, blobs: &[Blob]) -> Result<Vec<u64>> {
        let ask = ["cat-file", "--buffer", "--batch-check=%(objectsize)"];
        let output = run(self.command().args(ask), &hashes(blobs))?;
        let mut rest = output.as_slice();
        blobs.iter().map(|blob| take_size(&mut rest).with_context(|| absent(blob))).collect()
    }

    pub(super) fn read(&self, blobs: &[Blob]) -> Result<Vec<Arc<[u8]>>> {
        let mut command = self.command();
        command.args(["cat-file", "--buffer", "--batch=%(objectsize)"]);
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = piped.spawn().context("cannot run git")?;
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).context("cannot run git")?;
        let contents = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(hashes(blobs).as_bytes()));
            // Closing this early ends Git, and with it the writing.
            let mut output = BufReader::new(stdout);
            blobs.iter().map(|blob| take_content(&mut output, blob)).collect()
        });
        child.wait().context("cannot run git")?;
        contents
    }

    fn command(&self) -> Command {
        let mut command = git(&self.root);
        command.env("GIT_INDEX_FILE", self.scratch.path().join("index"));
        command.env("GIT_OBJECT_DIRECTORY", self.scratch.path().join("objects"));
        command
    }
}

fn prepare(scratch: &Path, index: &Path, objects: &Path) -> std::io::Result<()> {
    fs::create_dir_all(scratch.join("objects/info"))?;
    fs::write(scratch.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;
    if index.exists() {
        // Git trusts an entry only if the index is newer than the file, so the copy keeps its time.
        let written = index.metadata()?.modified()?;
        let mut copy = fs::File::create(scratch.join("index"))?;
        std::io::copy(&mut fs::File::open(index)?, &mut copy)?;
        copy.set_modified(written)?;
    }
    Ok(())
}

fn git(dir: &Path) -> Command {
    let mut command = Command::new("git");
    // Hooks set these, relative to the top of the work tree; `dir` alone picks the repository.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command.current_dir(dir).env("LC_ALL", "C");
    command
}

fn run(command: &mut Command, input: &str) -> Result<Vec<u8>> {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().context("cannot run git")?;
    let stdin = child.stdin.take();
    let output = std::thread::scope(|scope| {
        // A failed write shows as Git's own failure, or as an answer that is cut short.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        child.wait_with_output()
    });
    succeeded(output.context("cannot run git")?)
}

fn succeeded(output: Output) -> Result<Vec<u8>> {
    if !output.status.success() {
        bail!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(output.stdout)
}

fn line(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches(['\r', '\n']).to_owned()
}

fn hashes(blobs: &[Blob]) -> String {
    blobs.iter().map(|(_, hash)| format!("{hash}\n")).collect()
}

fn take_size(output: &mut impl BufRead) -> Option<u64> {
    let mut size = String::new();
    output.read_line(&mut size).ok()?;
    size.trim_end().parse().ok()
}

fn take_content(output: &mut impl BufRead, blob: &Blob) -> Result<Arc<[u8]>> {
    let size = take_size(output).with_context(|| absent(blob))?;
    within_limit(blob, size)?;
    let (mut content, mut newline) = (vec![0; usize::try_from(size)?], [0]);
    let read = output.read_exact(&mut content).and_then(|()| output.read_exact(&mut newline));
    read.with_context(|| absent(blob)).map(|()| content.into())
}

fn absent((path, hash): &Blob) -> String {
    format!("Git does not have the content of {path} ({})", hash.short())
}

/// Reads records of a mode, other fields, a tab and a path. `hash_field` counts from 0.
fn tree(listing: &[u8], hash_field: usize) -> Result<Tree> {
    let file = |record: &str| {
        let (fields, path) = record.split_once('\t')?;
        let mode = match fields.split(' ').next()? {
            "100755" => Mode::Executable,
            "120000" => Mode::Symlink,
            "160000" => Mode::Submodule,
            _ => Mode::Plain,
        };
        Some((path.to_owned(), File { mode, hash: Sha::new(fields.split(' ').nth(hash_field)?) }))
    };
    let listing = String::from_utf8_lossy(listing);
    let files: Option<Vec<_>> = listing.split_terminator('\0').map(file).collect();
    Ok(Tree::from_files(files.context("cannot read Git's list of files")?))
}
