//! What a build made, read from the archive that its job wrote.

use std::collections::BTreeMap;
use std::io::Read as _;
use std::sync::Arc;

use async_trait::async_trait;
use stackhook_domain::ids::Sha;
use stackhook_domain::model::{MAX_SOURCE_BYTES, path};
use stackhook_domain::tree::{File, Mode, blob_hash};
use stackhook_domain::workspace::Recipe;
use stackhook_driver::ports::engine::{Retry, Sources};

#[derive(Default)]
pub(crate) struct Outputs {
    pub files: BTreeMap<String, File>,
    contents: BTreeMap<Sha, Arc<[u8]>>,
}

impl Outputs {
    /// The build's code could have written the archive itself, so nothing in it is trusted.
    pub(crate) fn unpack(archive: &[u8], recipe: &Recipe) -> Result<Self, String> {
        let unreadable = |error| format!("The build's outputs cannot be read: {error}");
        let (mut outputs, mut archive) = (Self::default(), tar::Archive::new(archive));
        for entry in archive.entries().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let header = entry.header();
            if header.entry_type().is_dir() {
                continue;
            }
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let is_file = header.entry_type().is_file();
            let Some(path) = path::join("", &name).filter(|path| is_file && recipe.makes(path))
            else {
                return Err(format!(
                    "The build handed back {name}, which is no file in `outputs`."
                ));
            };
            let runs = header.mode().map_err(unreadable)? & 0o100 != 0;
            let mut content = Vec::new();
            entry.take(MAX_SOURCE_BYTES).read_to_end(&mut content).map_err(unreadable)?;
            let (mode, hash) =
                (if runs { Mode::Executable } else { Mode::Plain }, blob_hash(&content));
            outputs.contents.insert(hash.clone(), content.into());
            outputs.files.insert(path, File { mode, hash });
        }
        Ok(outputs)
    }
}

/// A commit's files and a build's.
pub(crate) struct Overlay<'a> {
    pub outputs: &'a Outputs,
    pub committed: &'a dyn Sources,
}

#[async_trait]
impl Sources for Overlay<'_> {
    async fn read(&self, file: &File) -> Result<Arc<[u8]>, Retry> {
        match self.outputs.contents.get(&file.hash) {
            Some(content) => Ok(Arc::clone(content)),
            None => self.committed.read(file).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(name: &str, kind: tar::EntryType) -> Result<Vec<(String, Mode)>, String> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(0);
        header.set_cksum();
        let mut archive = tar::Builder::new(Vec::new());
        archive.append(&header, std::io::empty()).unwrap();
        let recipe = Recipe { outputs: vec!["app/dist".to_owned()], ..Recipe::default() };
        let outputs = Outputs::unpack(&archive.into_inner().unwrap(), &recipe)?;
        Ok(outputs.files.into_iter().map(|(path, file)| (path, file.mode)).collect())
    }

    #[test]
    fn only_regular_files_in_the_outputs_are_taken() {
        let taken = unpacked("app/dist/./run", tar::EntryType::Regular);
        assert_eq!(taken, Ok(vec![("app/dist/run".to_owned(), Mode::Executable)]));
        for name in ["app/dist/../template.yaml", "/app/dist/a", "app/distant", "../app/dist/a"] {
            assert!(unpacked(name, tar::EntryType::Regular).is_err(), "{name}");
        }
        assert!(unpacked("app/dist/link", tar::EntryType::Symlink).is_err());
    }
}
