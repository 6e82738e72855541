//! A folder as a zip that is the same for the same files, made a part at a time.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Hasher;
use stackhook_domain::model::path;
use stackhook_domain::plan::{Difference, Value};
use stackhook_domain::tree::{File, Mode};
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, DateTime, System, ZipWriter};

const VERSION: u32 = 1;
const DIGEST_DIGITS: usize = 32;

/// The files of a bundle, by their paths in it. It is stored, so that later plans can compare.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    version: u32,
    pub files: BTreeMap<String, File>,
}

impl Manifest {
    /// Those of `files` that are below `folder`.
    pub(crate) fn of(folder: &str, files: &BTreeMap<String, File>) -> Self {
        let prefix = path::child(folder, "");
        let below = |(path, file): (&String, &File)| {
            Some((path.strip_prefix(&prefix)?.to_owned(), file.clone()))
        };
        Self { version: VERSION, files: files.iter().filter_map(below).collect() }
    }

    pub(crate) fn read(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(stored).ok().filter(|it| it.version == VERSION)
    }

    /// Follows from names, run bits and Git hashes, so a plan reads no file.
    pub(crate) fn digest(&self) -> String {
        let hasher = self.files.iter().fold(Hasher::new("bundle 1"), |hasher, (name, file)| {
            let runs = u8::from(file.mode == Mode::Executable);
            hasher.field(name).field([runs]).field(file.hash.as_str())
        });
        hasher.finish().to_string()
    }

    /// The files that differ from those of `before`; all of them if there is none.
    pub(crate) fn changes(&self, before: Option<&Self>) -> Vec<Difference> {
        let none = BTreeMap::new();
        let (old, new) = (before.map_or(&none, |before| &before.files), &self.files);
        let show = |file: Option<&File>| match file {
            Some(File { mode: Mode::Executable, hash }) => {
                Value::Text(format!("{} (executable)", hash.short()))
            }
            Some(file) => Value::Text(file.hash.short().to_owned()),
            None => Value::Absent,
        };
        let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
        let changed = names.filter(|name| old.get(*name) != new.get(*name));
        let difference = |name: &String| Difference {
            path: format!("Files/{name}"),
            before: show(old.get(name)),
            after: show(new.get(name)),
            replaces: false,
        };
        changed.map(difference).collect()
    }
}

/// `like` with the digest before its ending. No bundle overwrites one that a rollback may need.
pub(crate) fn key(like: &str, digest: &str) -> String {
    format!("{}-{digest}.zip", like.strip_suffix(".zip").unwrap_or(like))
}

/// The digest in a key that [`key`] made.
pub(crate) fn digest_in(key: &str) -> Option<&str> {
    let (_, digest) = key.strip_suffix(".zip")?.rsplit_once('-')?;
    let is_digest = digest.len() == DIGEST_DIGITS && digest.chars().all(|c| c.is_ascii_hexdigit());
    is_digest.then_some(digest)
}

/// Writes a zip, and gives its bytes away as they come.
pub(crate) struct Packer {
    zip: ZipWriter<StreamWriter<Spool>>,
    spool: Spool,
}

impl Packer {
    pub(crate) fn new() -> Self {
        let spool = Spool::default();
        Self { zip: ZipWriter::new_stream(spool.clone()), spool }
    }

    /// Begins the next member.
    pub(crate) fn start(&mut self, name: &str, mode: Mode) -> io::Result<()> {
        // Uncompressed, the bytes depend on no library's version, and 250 MB fit into one step.
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::DEFAULT)
            .system(System::Unix)
            .unix_permissions(if mode == Mode::Executable { 0o755 } else { 0o644 });
        Ok(self.zip.start_file(name, options)?)
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.zip.write_all(bytes)
    }

    /// What was written since the last part, once that is `least` bytes or more.
    pub(crate) fn part(&mut self, least: usize) -> Option<Vec<u8>> {
        let mut bytes = self.spool.bytes();
        (bytes.len() >= least).then(|| mem::take(&mut *bytes))
    }

    /// The last part.
    pub(crate) fn finish(self) -> io::Result<Vec<u8>> {
        self.zip.finish()?;
        Ok(mem::take(&mut *self.spool.bytes()))
    }
}

/// Shared, because the zip writer does not lend out what it writes to.
#[derive(Clone, Default)]
struct Spool(Arc<Mutex<Vec<u8>>>);

impl Spool {
    fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Read};

    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use stackhook_domain::tree::blob_hash;

    use super::*;

    type Members = BTreeMap<String, (bool, Vec<u8>)>;

    fn pack(members: &Members, piece: usize) -> Vec<u8> {
        let (mut packer, mut zip) = (Packer::new(), Vec::new());
        for (name, (runs, content)) in members {
            packer.start(name, if *runs { Mode::Executable } else { Mode::Plain }).unwrap();
            for piece in content.chunks(piece) {
                packer.write(piece).unwrap();
                zip.extend(packer.part(piece.len() * 2).unwrap_or_default());
            }
        }
        [zip, packer.finish().unwrap()].concat()
    }

    fn manifest(files: &[(&str, Mode, &str)]) -> Manifest {
        let file = |&(path, mode, text): &(&str, Mode, &str)| {
            (path.to_owned(), File { mode, hash: blob_hash(text.as_bytes()) })
        };
        Manifest::of("web", &files.iter().map(file).collect())
    }

    #[test]
    fn changes_name_what_is_new_changed_and_gone() {
        let same = ("web/same", Mode::Plain, "");
        let old = manifest(&[same, ("web/gone", Mode::Plain, ""), ("web/run", Mode::Plain, "")]);
        let new = [same, ("web/run", Mode::Executable, ""), ("web/a/new", Mode::Plain, "")];
        let changes = manifest(&new).changes(Some(&old));
        let paths: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
        assert_eq!(paths, ["Files/a/new", "Files/run", "Files/gone"]);
        assert_eq!(changes[1].after, Value::Text("e69de29 (executable)".into()));
        assert_ne!(manifest(&new).digest(), old.digest());
        assert_eq!(manifest(&[same, ("website/x", Mode::Plain, "")]), manifest(&[same]));
    }

    #[test]
    fn the_stored_forms_are_stable() {
        let stored = r#"{"version":1,"files":{"a":{"mode":"plain","hash":"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"}}}"#;
        let manifest = manifest(&[("web/a", Mode::Plain, "")]);
        assert_eq!(Manifest::read(stored.as_bytes()).as_ref(), Some(&manifest));
        assert_eq!(Manifest::read(stored.replace(":1,", ":2,").as_bytes()), None);
        assert_eq!(
            key("app/web.zip", &manifest.digest()),
            "app/web-d8fdb6dcc3c38259079a24b0c5b90973.zip"
        );
        assert_eq!(digest_in(&key("web", &manifest.digest())), Some(&*manifest.digest()));
        assert_eq!(digest_in("web-1.2.zip"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_zip_holds_its_members_however_it_was_cut(
            members in btree_map("[a-zé ]{1,6}(/[a-z]{1,4})?", (any::<bool>(), vec(any::<u8>(), 0..300)), 0..6),
            piece in 1..64_usize,
        ) {
            let zip = pack(&members, piece);
            prop_assert_eq!(&zip, &pack(&members, 1000));
            let mut archive = zip::ZipArchive::new(Cursor::new(zip)).unwrap();
            prop_assert_eq!(archive.len(), members.len());
            for (name, (runs, content)) in &members {
                let (mut member, mut found) = (archive.by_name(name).unwrap(), Vec::new());
                member.read_to_end(&mut found).unwrap();
                prop_assert_eq!(&found, content);
                prop_assert_eq!(member.unix_mode().unwrap() & 0o111 != 0, *runs);
            }
        }
    }
}
