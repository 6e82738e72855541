//! Payloads that real forges sent, from the corpus beside the checkout.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::io::{Write as _, stderr};

use super::*;

/// How many of a forge's payloads came to each end. `None` without the corpus.
fn tally(forge: &str, deliver: impl Fn(&Path, &str) -> UrlRequest) -> Option<String> {
    let corpus = std::env::var_os("STACKHOOK_CORPUS").map(PathBuf::from);
    let folder = corpus.unwrap_or_else(|| checkout().join("../shared/corpus")).join(forge);
    if !folder.is_dir() {
        // The test harness would swallow what `eprintln!` prints.
        _ = writeln!(
            stderr(),
            "skipped: {} is missing; STACKHOOK_CORPUS names the corpus",
            folder.display()
        );
        return None;
    }
    let mut counts = BTreeMap::<String, usize>::new();
    for path in payloads(&folder) {
        let body = read_to_string(&path).unwrap();
        let end = match receive(forge.parse().unwrap(), "s3cret", deliver(&path, &body)) {
            Ok(message) => format!("queued: {}", serde_json::json!(message)["kind"]),
            Err(ignored @ Dropped::Ignored(_)) => ignored.to_string(),
            Err(Dropped::Unreadable(_)) if body.parse::<serde_json::Value>().is_err() => {
                "the file is not JSON".to_owned()
            }
            Err(other) => panic!("{}: {other}", path.display()),
        };
        *counts.entry(end).or_default() += 1;
    }
    Some(counts.iter().map(|(end, count)| format!("{count} {end}\n")).collect())
}

#[test]
fn gitea_payloads_pass_with_the_signatures_that_gitea_gave_them() {
    let Some(counts) = tally("gitea", |path, body| {
        let headers = read_to_string(path.with_extension("headers")).unwrap();
        request(&headers.lines().filter_map(|line| line.split_once(": ")).collect::<Vec<_>>(), body)
    }) else {
        return;
    };
    insta::assert_snapshot!(counts, @r#"
    2 ignored: stackhook does not use this event
    2 queued: "comment"
    1 queued: "push"
    5 queued: "request"
    "#);
}

#[test]
fn github_payloads_are_understood_or_ignored() {
    let Some(counts) = tally("github", |path, body| {
        let event = path.parent().unwrap().file_name().unwrap().to_str().unwrap();
        signed(Sender::GitHub, "s3cret", event, body)
    }) else {
        return;
    };
    insta::assert_snapshot!(counts, @r#"
    4 ignored: it is not a branch
    4 ignored: only new comments give commands
    17 ignored: stackhook does not use this event
    4 ignored: the comment is not a command
    2 queued: "push"
    17 queued: "request"
    "#);
}

#[test]
fn gitlab_payloads_are_understood_or_ignored() {
    let deliver = |_: &Path, body: &str| signed(Sender::GitLab, "s3cret", "System Hook", body);
    let Some(counts) = tally("gitlab", deliver) else { return };
    insta::assert_snapshot!(counts, @r#"
    3 ignored: stackhook does not use this event
    2 ignored: the comment is not a command
    1 ignored: the comment is on no request or issue
    2 queued: "push"
    2 queued: "request"
    1 the file is not JSON
    "#);
}
