//! Samples of all that the driver stores and sends, for the fixtures in `shared/driver/fixtures`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};

use super::deployed;
use super::history::eventful;
use super::work_trees::tinkered;
use crate::{Detail, play};

/// What a sample shows: its kind, and a field or a word with the field that holds it.
type Trait = (String, String, String);

/// One item's body, object or message.
struct Sample {
    kind: String,
    json: String,
    traits: BTreeSet<Trait>,
}

impl Sample {
    fn new(kind: &str, value: &Value) -> Self {
        let mut sample =
            Self { kind: kind.to_owned(), json: value.to_string(), traits: BTreeSet::new() };
        sample.look_at("", value);
        sample
    }

    fn look_at(&mut self, field: &str, value: &Value) {
        // Fields and variants are such words. Identities, digests and sentences are not.
        let is_word = |text: &str| text.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        let kind = self.kind.clone();
        let of = |word: &str| (kind.clone(), field.to_owned(), word.to_owned());
        match value {
            Value::String(text) if is_word(text) => self.traits.extend([of(text)]),
            Value::Array(items) => items.iter().for_each(|item| self.look_at(field, item)),
            Value::Object(fields) => {
                self.traits.extend(fields.keys().filter(|key| is_word(key)).map(|key| of(key)));
                for (key, value) in fields.iter().filter(|(key, _)| *key != "inline") {
                    self.look_at(if is_word(key) { key } else { field }, value);
                }
            }
            _ => {}
        }
    }
}

/// Adds the stowed parts of `value`, as the objects that they become when they are large.
fn split(kind: &str, field: &str, value: &Value, samples: &mut Vec<Sample>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| split(kind, field, item, samples)),
        Value::Object(fields) => {
            for (key, value) in fields {
                if key == "inline" {
                    let part =
                        if field == "state" { format!("{kind}-state") } else { field.into() };
                    samples.push(Sample::new(&part, &json!({ "v": 1, "data": value })));
                }
                split(kind, key, value, samples);
            }
        }
        _ => {}
    }
}

/// All that the scripted days and the first `seeds` stories store and send.
fn samples(seeds: u64) -> impl Iterator<Item = Sample> {
    let stories = (0..seeds).flat_map(|seed| play(seed, Detail::Calls).stored);
    let mut console = deployed();
    console.world.state().audit.stored = Some(Vec::new());
    console.press_everything();
    [eventful(), console, tinkered()]
        .into_iter()
        .flat_map(|day| day.stored())
        .chain(stories)
        .flat_map(|(name, json)| {
            let mut samples = Vec::new();
            if let Some(kind) = kind(&name) {
                let value = json.parse().expect("the driver stores JSON");
                samples.push(Sample::new(kind, &value));
                split(kind, "", &value, &mut samples);
            }
            samples
        })
}

/// The kind of what is stored under a partition key or an object's name. `None` if it is users'
/// text, or a large state or part, whose shape shows when it is small.
fn kind(name: &str) -> Option<&str> {
    match name.split(['#', '/']).next()? {
        "sources" | "reports" | "records" => None,
        "cache" => name.ends_with("/pack.json").then_some("pack"),
        "budget" if name == "budget#forge" => Some("budget-forge"),
        "budget" if name.starts_with("budget#reviews/") => Some("budget-reviews"),
        kind => Some(kind),
    }
}

/// The samples that are kept, a file of lines for each kind.
struct Fixtures {
    folder: PathBuf,
    traits: BTreeSet<Trait>,
}

impl Fixtures {
    /// Those of this checkout.
    fn read() -> io::Result<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/driver/fixtures");
        let mut traits = BTreeSet::new();
        for file in fs::read_dir(&folder)? {
            let path = file?.path();
            let kind = path.file_stem().unwrap_or_default().to_string_lossy();
            for line in fs::read_to_string(&path)?.lines() {
                traits.extend(Sample::new(&kind, &line.parse()?).traits);
            }
        }
        Ok(Self { folder, traits })
    }

    /// For each trait that the samples show and no fixture has, the shortest sample with it.
    fn missing(&self, seeds: u64) -> BTreeMap<Trait, String> {
        let mut shortest = BTreeMap::<Trait, String>::new();
        for sample in samples(seeds) {
            for new in sample.traits.difference(&self.traits) {
                if shortest.get(new).is_none_or(|json| sample.json.len() < json.len()) {
                    shortest.insert(new.clone(), sample.json.clone());
                }
            }
        }
        shortest
    }

    /// Appends samples until nothing of `missing` is, and says how many that took.
    fn add(&mut self, missing: BTreeMap<Trait, String>) -> io::Result<usize> {
        let (mut missing, mut added) = (Vec::from_iter(missing), 0);
        // A long sample is needed anyway, and makes many short ones needless.
        missing.sort_by_key(|(_, json)| std::cmp::Reverse(json.len()));
        for (new, json) in missing {
            if !self.traits.contains(&new) {
                let path = self.folder.join(format!("{}.jsonl", new.0));
                writeln!(fs::File::options().create(true).append(true).open(path)?, "{json}")?;
                self.traits.extend(Sample::new(&new.0, &json.parse()?).traits);
                added += 1;
            }
        }
        Ok(added)
    }
}

#[test]
fn all_that_is_stored_has_a_fixture() {
    let missing = Vec::from_iter(Fixtures::read().unwrap().missing(2).into_keys());
    assert!(missing.is_empty(), "no fixture has {missing:?}: run `make fixtures`");
}

#[test]
#[ignore = "it writes to the checkout; `make fixtures` runs it"]
fn add_fixtures() {
    let mut fixtures = Fixtures::read().unwrap();
    let missing = fixtures.missing(30);
    println!("Added {} samples.", fixtures.add(missing).unwrap());
}
