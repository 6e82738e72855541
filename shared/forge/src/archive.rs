//! A commit's archive, read as it arrives.

use std::collections::HashSet;
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use flate2::read::GzDecoder;
use sha1::{Digest as _, Sha1};
use stackhook_domain::ids::Sha;
use stackhook_domain::tree::{File, Mode, Tree};
use stackhook_driver::ports::forge::Result;
use tar::EntryType;
use tokio::sync::mpsc;

use crate::blobs::BLOB_LIMIT;
use crate::http::{Call, Http, later};
use crate::trees;

/// The most bytes that are unpacked. What lies beyond is missing from the result.
const UNPACKED_LIMIT: u64 = 2 << 30;
const CHUNKS_IN_FLIGHT: usize = 8;

/// The contents of those of `paths` that the archive has, as far as they fit the limit.
pub(crate) async fn files(http: &Http, call: Call, paths: &[&str]) -> Result<Vec<Arc<[u8]>>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let wanted = paths.iter().map(|path| (*path).to_owned()).collect();
    stream(http, call, |archive| pick(archive, wanted)).await
}

/// The tree that the archive shows, which may differ from the commit's.
pub(crate) async fn tree(http: &Http, call: Call) -> Result<Tree> {
    stream(http, call, outline).await
}

async fn stream<T: Send + 'static>(
    http: &Http,
    call: Call,
    read: impl FnOnce(Chunks) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let mut response = http.stream(&call).await?;
    let (sender, receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let chunks = Chunks { receiver, current: Cursor::default() };
    let reader = tokio::task::spawn_blocking(|| read(chunks));
    while let Some(chunk) = http.chunk(&call, &mut response).await? {
        // The reader hangs up once it has all that it wants.
        if sender.send(chunk).await.is_err() {
            break;
        }
    }
    drop(sender);
    let result = reader.await.unwrap_or_else(|error| Err(error.into()));
    result.map_err(|error| later(format!("the archive from {call} is damaged: {error}")))
}

struct Chunks {
    receiver: mpsc::Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            match self.receiver.blocking_recv() {
                Some(chunk) => self.current = Cursor::new(chunk),
                None => return Ok(0),
            }
        }
    }
}

/// A file or a link in an archive.
struct Member<'a> {
    path: &'a str,
    mode: Mode,
    size: u64,
    content: &'a mut dyn Read,
}

/// Shows `visit` each member until it returns false.
fn scan(archive: impl Read, mut visit: impl FnMut(Member) -> io::Result<bool>) -> io::Result<()> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.raw_file_position().saturating_add(entry.size()) > UNPACKED_LIMIT {
            break;
        }
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        // Every forge puts the files in one top folder.
        let Some((_, path)) = name.split_once('/') else { continue };
        let more = match entry.header().entry_type() {
            EntryType::Regular => {
                let executable = entry.header().mode()? & 0o100 != 0;
                let mode = if executable { Mode::Executable } else { Mode::Plain };
                visit(Member { path, mode, size: entry.size(), content: &mut entry })?
            }
            EntryType::Symlink => {
                let target = entry.link_name_bytes().unwrap_or_default();
                let size = target.len() as u64;
                visit(Member { path, mode: Mode::Symlink, size, content: &mut &*target })?
            }
            _ => true,
        };
        if !more {
            break;
        }
    }
    Ok(())
}

fn pick(archive: impl Read, mut wanted: HashSet<String>) -> io::Result<Vec<Arc<[u8]>>> {
    let mut contents = Vec::new();
    let mut room = BLOB_LIMIT as u64;
    scan(archive, |member| {
        if wanted.remove(member.path) && member.size <= room {
            room -= member.size;
            let mut content = Vec::new();
            member.content.read_to_end(&mut content)?;
            contents.push(content.into());
        }
        Ok(!wanted.is_empty())
    })?;
    Ok(contents)
}

fn outline(archive: impl Read) -> io::Result<Tree> {
    let mut tree = Tree::default();
    let mut buffer = vec![0; 64 << 10];
    let mut files = 0;
    scan(archive, |member| {
        let mut hasher = Sha1::new_with_prefix(format!("blob {}\0", member.size));
        while let count @ 1.. = member.content.read(&mut buffer)? {
            hasher.update(buffer.get(..count).unwrap_or_default());
        }
        if trees::within_depth(member.path) {
            let hash = Sha::new(hex::encode(hasher.finalize()));
            tree.insert(member.path, File { mode: member.mode, hash });
        }
        files += 1;
        Ok(files < trees::MOST_ENTRIES)
    })?;
    Ok(tree)
}
