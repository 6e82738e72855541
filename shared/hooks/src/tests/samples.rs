//! Every sample in `events/webhook`.

use super::*;

#[test]
fn each_sample_gives_its_message() {
    let root = checkout().join("events/webhook");
    let mut lines = Vec::new();
    for path in payloads(&root) {
        let name = path.strip_prefix(&root).unwrap().with_extension("").display().to_string();
        let sender = name.split('/').next().unwrap().parse().unwrap();
        lines.push(format!("{name} -> {}", outcome(receive(sender, SECRET, sample(&name)))));
    }
    insta::assert_snapshot!(lines.join("\n"), @r#"
    gitea/comment-issue -> acme/infra: comment Issue(9)
    gitea/comment-request -> acme/infra: comment Request(7)
    gitea/push -> acme/infra: push main 2222222 by Some("ada")
    gitea/request-approved -> acme/infra: request 7 None
    gitea/request-merged -> acme/infra: request 7 None
    gitea/request-opened -> acme/infra: request 7 Some("2222222")
    gitea/request-pushed -> acme/infra: request 7 Some("2222222")
    github/comment-issue -> acme/infra: comment Issue(9)
    github/comment-request -> acme/infra: comment Request(7)
    github/merge-queue -> acme/infra: merge queue 2222222 on 1111111
    github/ping -> ignored: stackhook does not use this event
    github/push-form -> acme/infra: push release/été+1 2222222 by Some("ada")
    github/push -> acme/infra: push main 2222222 by Some("ada")
    github/request-approved -> acme/infra: request 7 None
    github/request-merged -> acme/infra: request 7 None
    github/request-opened -> acme/infra: request 7 Some("2222222")
    github/request-pushed -> acme/infra: request 7 Some("2222222")
    github/request-retargeted -> acme/infra: request 7 None
    gitlab/comment-issue -> acme/platform/infra: comment Issue(9)
    gitlab/comment-request -> acme/platform/infra: comment Request(7)
    gitlab/push-signed -> acme/platform/infra: push main 2222222 by Some("ada")
    gitlab/push -> acme/platform/infra: push main 2222222 by Some("ada")
    gitlab/request-approved -> acme/platform/infra: request 7 None
    gitlab/request-merged -> acme/platform/infra: request 7 None
    gitlab/request-opened -> acme/platform/infra: request 7 Some("2222222")
    gitlab/request-pushed -> acme/platform/infra: request 7 Some("2222222")
    gitlab/system-push -> acme/platform/infra: push main 2222222 by None
    gitlab/system-update -> {"kind":"catch_up","repo":"acme/platform/infra","v":1}
    "#);
}

/// The outcome of a sample in whose body `from` became `to`.
fn altered(name: &str, from: &str, to: &str) -> String {
    let sender = name.split('/').next().unwrap().parse().unwrap();
    let UrlRequest { headers, body, .. } = sample(name);
    let event = headers.iter().find(|(name, _)| name.ends_with("-event")).unwrap().1;
    let body = body.unwrap();
    assert!(body.contains(from), "{name} has no {from}");
    outcome(receive(sender, SECRET, signed(sender, SECRET, event, &body.replace(from, to))))
}

#[test]
fn what_asks_for_nothing_is_ignored() {
    for forge in ["gitea", "github", "gitlab"] {
        let (push, comment) = (format!("{forge}/push"), format!("{forge}/comment-request"));
        assert_eq!(altered(&push, "refs/heads/", "refs/tags/"), "ignored: it is not a branch");
        assert_eq!(altered(&push, "2222", "0000"), "ignored: the branch was deleted");
        for chatter in ["<!-- stackhook", "> stackhook", "I ran stackhook"] {
            let outcome = altered(&comment, "stackhook", chatter);
            assert_eq!(outcome, "ignored: the comment is not a command");
        }
        let (new, edit) =
            if forge == "gitlab" { ("create", "update") } else { ("created", "edited") };
        assert_eq!(altered(&comment, new, edit), "ignored: only new comments give commands");
    }
    let retitled =
        altered("github/request-retargeted", r#""changes":{"base""#, r#""changes":{"t""#);
    assert_eq!(retitled, "ignored: stackhook does not use this event");
}

#[test]
fn a_title_may_end_a_draft_on_gitea() {
    assert_eq!(altered("gitea/request-opened", "opened", "edited"), "acme/infra: request 7 None");
}

#[test]
fn a_commit_id_is_only_ever_hexadecimal() {
    let outcome = altered("github/push", "2222", "../2");
    assert!(outcome.ends_with("a commit id is not 40 or 64 hexadecimal digits"), "{outcome}");
}

#[test]
fn an_unserved_repository_is_ignored() {
    let receiver = Receiver {
        sender: Sender::Gitea,
        served: Served::parse("acme/other"),
        name: Default::default(),
    };
    let hook = Hook::try_from(sample("gitea/push")).unwrap();
    let dropped = receiver.receive(&hook, &Secrets::parse(SECRET)).unwrap_err();
    assert_eq!(dropped.response(Sender::Gitea).status_code, 200);
    assert_eq!(dropped.to_string(), "ignored: this installation does not serve the repository");
}
