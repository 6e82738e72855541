//! The repository's files, loaded in as few rounds as will do.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use stackhook_domain::ids::Sha;
use stackhook_domain::model::{Cache, Files, path};
use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::tree::{Entry, Mode, Tree};
use stackhook_domain::yaml::{self, MAX_FILE_BYTES, Node};

/// Folders that tools fill. What is in them is nobody's stack.
const GENERATED: [&str; 9] = [
    ".aws-sam",
    ".serverless",
    ".terraform",
    ".terragrunt-cache",
    ".venv",
    "cdk.out",
    "node_modules",
    "site-packages",
    "vendor",
];

/// The files that are searched for stacks, and so are worth loading at once.
const SEARCHED: [&str; 9] = ["json", "mk", "sh", "template", "tf", "tofu", "toml", "yaml", "yml"];

/// A file's content, by its path and hash.
pub type Blob = (String, Sha);

/// Where the content of a tree's files comes from.
pub trait Blobs {
    /// The size of each, in bytes.
    fn sizes(&self, blobs: &[Blob]) -> Result<Vec<u64>, String>;

    /// The content of each.
    fn read(&self, blobs: &[Blob]) -> Result<Vec<Arc<[u8]>>, String>;
}

pub(crate) struct Repository<'a> {
    pub(crate) tree: &'a Tree,
    blobs: &'a dyn Blobs,
    cache: &'a Cache,
    /// Every file and link outside generated folders.
    paths: BTreeSet<String>,
    /// The first read that failed. Whatever was made after it is void.
    failure: OnceCell<String>,
}

/// What follows the last dot of the file's name.
pub(crate) fn extension(path: &str) -> &str {
    path::file_name(path).rsplit_once('.').map_or("", |(_, ending)| ending)
}

/// The file's name without its extension.
pub(crate) fn stem(path: &str) -> &str {
    let name = path::file_name(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// The start of the file at `path`, with no text to quote.
pub(crate) fn top(path: &str) -> Location {
    Location::start_of(path, "")
}

/// The first line of `text` that has `word`. `start` is where the text starts.
pub(crate) fn line_with(text: &str, word: &str, start: &Location) -> Location {
    start.at(text.lines().position(|line| line.contains(word)).map_or(1, |index| index + 1), 1)
}

impl<'a> Repository<'a> {
    pub(crate) fn open(
        tree: &'a Tree,
        blobs: &'a dyn Blobs,
        cache: &'a Cache,
    ) -> Result<Self, String> {
        let mut files = tree.files();
        files.retain(|(path, file)| {
            file.mode != Mode::Submodule && !path.split('/').any(|part| GENERATED.contains(&part))
        });
        let searched: Vec<Blob> = (files.iter())
            .filter(|(path, file)| {
                file.mode == Mode::Symlink || SEARCHED.contains(&extension(path))
            })
            .map(|(path, file)| (path.clone(), file.hash.clone()))
            .collect();
        let paths = files.into_iter().map(|(path, _)| path).collect();
        let repository = Self { tree, blobs, cache, paths, failure: OnceCell::new() };
        repository.load_small(searched)?;
        Ok(repository)
    }

    /// Fails if any read did.
    pub(crate) fn close(self) -> Result<(), String> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    /// The paths below `folder`, at any depth.
    pub(crate) fn below(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        let prefix = path::child(folder, "");
        let later = self.paths.range(prefix.clone()..).map(String::as_str);
        later.take_while(move |path| path.starts_with(&prefix))
    }

    /// The names of the files in `folder` itself.
    pub(crate) fn names_in(&self, folder: &str) -> Vec<&'a str> {
        let tree = match self.tree.get(folder) {
            _ if folder.is_empty() => self.tree,
            Some(Entry::Folder(tree)) => &**tree,
            _ => return Vec::new(),
        };
        let files = tree.entries.iter().filter(|(_, entry)| matches!(entry, Entry::File(_)));
        files.map(|(name, _)| name.as_str()).collect()
    }

    /// Whether there is a file or a link at `path`.
    pub(crate) fn has(&self, path: &str) -> bool {
        matches!(self.tree.get(path), Some(Entry::File(_)))
    }

    pub(crate) fn is_link(&self, path: &str) -> bool {
        matches!(self.tree.get(path), Some(Entry::File(file)) if file.mode == Mode::Symlink)
    }

    /// The content of the file at `path`, which `at` names. Links are followed.
    pub(crate) fn bytes(&self, path: &str, at: &Location) -> Result<Arc<[u8]>, Problem> {
        let unreadable = || at.error(format!("{} cannot be read", quoted(path)));
        let first = |problems: Vec<Problem>| problems.into_iter().next().unwrap_or_else(unreadable);
        let mut files = Files::new(self.tree, self.cache);
        let found = files.file("", path, at).map_err(first)?;
        let is_loaded = || self.cache.get(&found.file.hash).is_some();
        if !is_loaded() {
            self.attempt(self.load_small(vec![(found.path.clone(), found.file.hash.clone())]));
        }
        if !is_loaded() {
            return Err(at.error(format!("{} is over the limit of 1 MB", quoted(path))));
        }
        files.read(&found, at).map_err(first)
    }

    /// The text of the file at `path`, and where it starts.
    pub(crate) fn text(&self, path: &str) -> Result<(String, Location), Problem> {
        let text = yaml::decode(path, &self.bytes(path, &top(path))?)?;
        let start = Location::start_of(path, text.as_str());
        Ok((text, start))
    }

    /// The YAML or JSON file at `path`.
    pub(crate) fn yaml(&self, path: &str) -> Result<Node, Problem> {
        yaml::parse(path, &self.bytes(path, &top(path))?)
    }

    /// The text of a file that is only searched, whatever its encoding. Empty if it is too large.
    pub(crate) fn glance(&self, path: &str) -> String {
        let is_searched = SEARCHED.contains(&extension(path));
        let bytes = match self.tree.get(path) {
            Some(Entry::File(file)) if is_searched && file.mode != Mode::Symlink => {
                self.cache.get(&file.hash)
            }
            _ => self.bytes(path, &top(path)).ok(),
        };
        String::from_utf8_lossy(&bytes.unwrap_or_default()).replace('\0', "")
    }

    /// Loads what the resolver misses, and tells whether that worked.
    pub(crate) fn load(&self, blobs: &[Blob]) -> bool {
        self.attempt(self.load_all(blobs));
        self.failure.get().is_none()
    }

    fn attempt(&self, result: Result<(), String>) {
        if let Err(cause) = result {
            self.failure.get_or_init(|| cause);
        }
    }

    fn load_small(&self, blobs: Vec<Blob>) -> Result<(), String> {
        let sizes = self.blobs.sizes(&blobs)?;
        let small = blobs.into_iter().zip(sizes).filter(|(_, size)| *size <= MAX_FILE_BYTES as u64);
        self.load_all(&small.map(|(blob, _)| blob).collect::<Vec<_>>())
    }

    fn load_all(&self, blobs: &[Blob]) -> Result<(), String> {
        for ((_, hash), content) in blobs.iter().zip(self.blobs.read(blobs)?) {
            self.cache.insert(hash.clone(), content);
        }
        Ok(())
    }
}
