//! AWS's sample templates, where they are at hand.

use std::io::{Write as _, stderr};
use std::path::{Path, PathBuf};

use stackhook_domain::model::Files;
use stackhook_domain::problem::Location;
use stackhook_domain::yaml;

use super::properties::meaning;
use super::*;
use crate::model::bundle::Gatherer;
use crate::model::document::Document;
use crate::model::package::rewrite::rewrite;

fn corpus() -> Option<Repo> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/corpus");
    let corpus = std::env::var_os("STACKHOOK_CORPUS").map_or_else(beside, PathBuf::from);
    let root = corpus.join("cloudformation");
    if !root.is_dir() {
        // The test harness would swallow what `eprintln!` prints.
        _ = writeln!(
            stderr(),
            "skipped: {} is missing; STACKHOOK_CORPUS names the corpus",
            root.display()
        );
        return None;
    }
    let (mut repo, mut pending) = (Repo::default(), vec![root.clone()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|ending| ending != "txt") {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            repo = repo.with(name, std::fs::read(&path).unwrap());
        }
    }
    Some(repo)
}

#[test]
fn every_sample_is_read_like_its_twin_or_refused_for_a_true_cause() {
    let Some(repo) = corpus() else { return };
    let cache = Cache::default();
    repo.blobs.iter().for_each(|(hash, content)| cache.insert(hash.clone(), content.clone()));
    let (mut read, mut refused) = (BTreeMap::new(), Vec::new());
    for (path, file) in repo.tree.files() {
        match Document::read(&path, &repo.blobs[&file.hash]) {
            Ok(document) => _ = read.insert(path, document),
            Err(problems) => {
                assert!(problems[0].message.ends_with("it has no `Resources`"), "{problems:?}");
                refused.push(path.rsplit('/').next().unwrap().to_owned());
            }
        }
    }
    // These two are a macro's test events.
    assert_eq!(refused, ["event.json", "event_bad.json"]);

    let (mut twins, mut without_code) = (0, 0);
    for (path, document) in &read {
        let again = yaml::parse("t", rewrite(document, []).as_bytes()).unwrap();
        assert!(meaning(&again) == meaning(&document.root), "rewriting changes {path}");
        for (name, parameter) in &document.template.parameters {
            let broken = parameter.default.as_ref().and_then(|value| parameter.refuses(value));
            assert_eq!(broken, None, "the default of {name} in {path}");
        }

        // The corpus has templates only, so the code that some of them name is absent.
        let (mut files, vars) = (Files::new(&repo.tree, &cache), Default::default());
        let at = Location::start_of(path, "");
        if let Err(problems) = Gatherer::new(&mut files, &vars).bundle("", path, &at) {
            let absent = problems[0].message.strip_suffix("` is not in the repository").unwrap();
            assert!(absent.ends_with("/lambda") || absent.ends_with("/src"), "{problems:?}");
            without_code += 1;
        }

        let stem = path.strip_suffix(".yaml").or_else(|| path.strip_suffix(".yml"));
        if let Some(twin) = stem.and_then(|stem| read.get(&format!("{stem}.json"))) {
            assert_eq!(document.template.parameters, twin.template.parameters, "{path}");
            assert_eq!(document.template.outputs, twin.template.outputs, "{path}");
            twins += 1;
        }
    }
    assert_eq!((read.len(), twins, without_code), (266, 125, 12));
}
