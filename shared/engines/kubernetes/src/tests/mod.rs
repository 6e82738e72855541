//! Live objects here are written by hand. The end-to-end tests get them from a real API server.

mod entries;
mod objects;
mod plans;
mod policies;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value as Json;

use crate::document;
use crate::object::Object;
use crate::spec::{Source, Spec};

fn json(yaml: &str) -> Json {
    document::read("test.yaml", yaml.as_bytes(), None, &ToString::to_string).unwrap().remove(0)
}

fn object(yaml: &str) -> Object {
    Object::all_in(json(yaml)).unwrap().remove(0)
}

/// The instance `shop/web`.
fn spec() -> Spec {
    Spec {
        name: "web".to_owned(),
        namespace: "shop".to_owned(),
        copy_of: None,
        source: Source::Manifests(Vec::new()),
        health_seconds: 1,
        outputs: Default::default(),
        substitutions: Default::default(),
        links: Default::default(),
    }
}

fn seeded() -> Config {
    Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Values over few keys, so that two of them often overlap.
fn any_json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![(0..3).prop_map(Json::from), "[ab]".prop_map(Json::from)];
    leaf.prop_recursive(3, 20, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 1..3).prop_map(Json::from),
            prop::collection::btree_map("name|x|y", inner, 1..3).prop_map(Json::from_iter),
        ]
    })
}
