//! What any earlier stackhook has stored must still be read, and what a later one stores refused.
//!
//! `make fixtures` adds samples to `fixtures/`. Never change or remove one.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use stackhook_domain::ids::Identity;
use stackhook_domain::message::Message;
use stackhook_domain::policy::Book;
use stackhook_domain::rules::Freezes;

use super::branch::{Branch, Errand, Handover, Shipment};
use super::request::RequestRecord;
use super::{board, button, ledger, library, policies, preview, repo, review, scan, slots, watch};
use crate::history::{self, Account};
use crate::instance::InstanceRecord;
use crate::notification::Notification;
use crate::notification::herald::Herald;
use crate::operation::Operation;
use crate::ports::engine::Desired;
use crate::record::envelope::Envelope;
use crate::record::{decode, encode};

/// Reads a sample, and writes it again.
type Reader = fn(&str) -> Result<String, String>;

fn stored<T: Serialize + DeserializeOwned>(json: &str) -> Result<String, String> {
    let value = decode::<T>("the sample", json.as_bytes());
    value.and_then(|value| encode("the sample", &value)).map_err(|error| error.to_string())
}

/// A stowed part's kind is the field that holds it.
fn reader(kind: &str) -> Reader {
    match kind {
        "message" => |json| Message::decode(json).map(|it| it.encode()).map_err(|e| e.to_string()),
        "probe" => stored::<crate::probe::Echo>,
        "repo" => stored::<Envelope<repo::Repository>>,
        "repo-state" => stored::<repo::Repository>,
        "branch" => stored::<Envelope<Branch>>,
        "branch-state" => stored::<Branch>,
        "request" => stored::<Envelope<RequestRecord>>,
        "request-state" => stored::<RequestRecord>,
        "scan" => stored::<Envelope<scan::Scan>>,
        "scan-state" => stored::<scan::Scan>,
        "review" => stored::<Envelope<review::Environment>>,
        "review-state" => stored::<review::Environment>,
        "preview" => stored::<Envelope<preview::Preview>>,
        "preview-state" => stored::<preview::Preview>,
        "command" => stored::<Envelope<button::Press>>,
        "command-state" => stored::<button::Press>,
        "policy" => stored::<policies::Published>,
        "book" => stored::<Book>,
        "freeze" => stored::<Freezes>,
        "errand" | "errands" => stored::<Errand>,
        "shipment" | "offers" => stored::<Shipment>,
        "budget-reviews" => stored::<Vec<u64>>,
        "herald" => stored::<Envelope<Herald>>,
        "herald-state" => stored::<Herald>,
        "plan" | "apply" => stored::<Envelope<Operation>>,
        "plan-state" | "apply-state" => stored::<Operation>,
        "instance" => stored::<InstanceRecord>,
        "watch" => stored::<watch::Watch>,
        "budget" => stored::<slots::Pool>,
        "budget-forge" => stored::<board::ProgressBudget>,
        "history" => stored::<history::Entry>,
        "plans" | "applies" => stored::<Account>,
        "pack" => stored::<library::pack::Pack>,
        "ledger" => stored::<ledger::Ledger>,
        "desired" => stored::<Desired>,
        "merged" | "arrivals" => stored::<Handover>,
        "recheck" | "rechecks" => stored::<BTreeSet<Identity>>,
        "many" => stored::<Vec<Notification>>,
        _ => panic!("say here what reads fixtures/{kind}.jsonl"),
    }
}

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

/// Each sample, with its place and its reader.
fn samples() -> Vec<(String, Reader, Value)> {
    let mut samples = Vec::new();
    for file in fs::read_dir(folder()).unwrap() {
        let path = file.unwrap().path();
        let kind = path.file_stem().unwrap().to_str().unwrap();
        for (line, json) in (1..).zip(fs::read_to_string(&path).unwrap().lines()) {
            samples.push((format!("{kind}.jsonl:{line}"), reader(kind), json.parse().unwrap()));
        }
    }
    samples
}

/// Where `new` lacks what `old` has. A field that was renamed would silently read as its default.
fn loss(old: &Value, new: &Value) -> Option<String> {
    match old {
        Value::Null => None,
        Value::Bool(false) if new.is_null() => None,
        Value::Object(fields) => {
            fields.iter().find_map(|(key, old)| Some(format!(".{key}{}", loss(old, &new[key])?)))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(at, old)| Some(format!("[{at}]{}", loss(old, &new[at])?))),
        _ => (old != new).then(|| format!(" was {old}, and is {new}")),
    }
}

#[test]
fn every_sample_is_read_and_loses_nothing() {
    for (place, read, sample) in samples() {
        let again = read(&sample.to_string()).unwrap_or_else(|why| panic!("{place}: {why}"));
        assert_eq!(loss(&sample, &again.parse().unwrap()), None, "{place}");
    }
}

#[test]
fn a_newer_version_of_any_is_refused() {
    for (place, read, mut sample) in samples() {
        sample["v"] = 1000.into();
        assert!(read(&sample.to_string()).is_err_and(|why| why.contains("upgrade it")), "{place}");
    }
}

/// This also notices a kind that the simulation never stores.
#[test]
fn every_kind_of_item_and_object_has_samples() {
    let names = include_str!("../names.rs").split("format!(\"").skip(1);
    let starts = names.filter_map(|text| text.split_once(['#', '/', '{', '"']));
    let kinds: BTreeSet<_> = starts.map(|(kind, _)| kind).filter(|kind| !kind.is_empty()).collect();
    assert!(kinds.contains("branch") && kinds.contains("history"), "{kinds:?}");
    // These hold users' files and Markdown, or stowed parts and packs, which are kinds of their own.
    for kind in &kinds - &["sources", "reports", "records", "cache"].into() {
        assert!(folder().join(format!("{kind}.jsonl")).exists(), "add fixtures/{kind}.jsonl");
    }
}

#[test]
fn every_kind_of_message_has_a_sample() {
    let samples = fs::read_to_string(folder().join("message.jsonl")).unwrap();
    // The error lists the kinds that there are.
    let error = Message::decode(r#"{"v":1,"kind":""}"#).unwrap_err().to_string();
    let kinds: Vec<_> = error.split('`').skip(3).step_by(2).collect();
    assert!(kinds.contains(&"wake"), "{error}");
    for kind in kinds {
        assert!(samples.contains(&format!(r#""kind":"{kind}""#)), "add a sample of {kind}");
    }
}
