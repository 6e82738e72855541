//! These enter where the command does: with a repository's files.

mod cloudformation;
mod others;
mod properties;
mod samples;
mod sceptre;

use std::collections::BTreeMap;
use std::sync::Arc;

use stackhook_domain::ids::Sha;
use stackhook_domain::problem::Problem;
use stackhook_domain::tree::{File, Mode, Tree, blob_hash};
use stackhook_domain::workspace::{Cache, Home, Resolver};
use stackhook_domain::yaml::{self, Node, Value};

use crate::{Adoption, Blob, Blobs, Given, Standing, adopt};

type Files<'a> = &'a [(&'a str, &'a str)];

struct Stored(BTreeMap<Sha, Arc<[u8]>>);

impl Blobs for Stored {
    fn sizes(&self, blobs: &[Blob]) -> Result<Vec<u64>, String> {
        Ok(blobs.iter().map(|(_, hash)| self.0[hash].len() as u64).collect())
    }

    fn read(&self, blobs: &[Blob]) -> Result<Vec<Arc<[u8]>>, String> {
        Ok(blobs.iter().map(|(_, hash)| self.0[hash].clone()).collect())
    }
}

fn adopt_files(files: &[(impl AsRef<str>, impl AsRef<[u8]>)], given: &Given) -> Adoption {
    let mut stored = Stored(BTreeMap::new());
    let tree = Tree::from_files(files.iter().map(|(path, content)| {
        let hash = blob_hash(content.as_ref());
        stored.0.insert(hash.clone(), content.as_ref().into());
        (path, File { mode: Mode::Plain, hash })
    }));
    let home = Home { account: "111111111111".into(), region: "eu-west-1".into() };
    let (models, cache) = (stackhook_engines::models(), Cache::default());
    adopt(&tree, &stored, Resolver { models: &models, home: &home, cache: &cache }, given).unwrap()
}

/// An adoption whose config is valid.
struct Adopted {
    adoption: Adoption,
    root: Node,
}

impl Adopted {
    #[track_caller]
    fn of(files: Files<'_>) -> Self {
        Self::given(files, &Given::default())
    }

    #[track_caller]
    fn given(files: Files<'_>, given: &Given) -> Self {
        let adoption = adopt_files(files, given);
        assert_eq!(adoption.errors, [], "{}", adoption.config);
        Self { root: yaml::parse("stackhook.yaml", adoption.config.as_bytes()).unwrap(), adoption }
    }

    /// Each stack's name, with `?` if it is unconfirmed and `#` if it is set aside.
    fn stacks(&self) -> String {
        let marked = self.adoption.stacks.iter().map(|stack| match stack.standing {
            Standing::Ready => stack.name.clone(),
            Standing::Manual => format!("?{}", stack.name),
            Standing::SetAside => format!("#{}", stack.name),
        });
        marked.collect::<Vec<_>>().join(" ")
    }

    /// The config has `wanted` at `way`, whose keys have spaces between them.
    #[track_caller]
    fn has(&self, way: &str, wanted: &str) {
        let found = way.split(' ').try_fold(&self.root, |node, key| node.get(key));
        assert_eq!(
            found.map(flat).unwrap_or_default(),
            wanted,
            "{way} in\n{}",
            self.adoption.config
        );
    }

    /// There is a note at `place` with `words` in it, and the config has it too.
    #[track_caller]
    fn notes(&self, place: &str, words: &str) {
        let notes: Vec<_> = self.adoption.notes.iter().map(Problem::to_string).collect();
        let is_it = |note: &String| note.starts_with(&format!("{place}:")) && note.contains(words);
        assert!(notes.iter().any(is_it), "no `{words}` at {place} in {notes:#?}");
        assert!(self.adoption.config.contains(&format!("# TODO {place}:")));
    }
}

fn flat(node: &Node) -> String {
    match &node.value {
        Value::Null => "null".to_owned(),
        Value::Scalar { text, .. } => text.to_string(),
        Value::List(items) => {
            format!("[{}]", items.iter().map(flat).collect::<Vec<_>>().join(", "))
        }
        Value::Map(pairs) => {
            let members = pairs.iter().map(|pair| format!("{}: {}", pair.key, flat(&pair.value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
    }
}

fn environment(variables: &[(&str, &str)]) -> Given {
    let variables = variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
    Given { environment: variables.collect(), ..Given::default() }
}
