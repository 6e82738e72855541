//! Signatures, limits and bad input.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stackhook_domain::time::Timestamp;

use super::*;

fn push_body(sender: Sender) -> String {
    sample(if sender == Sender::GitLab { "gitlab/push" } else { "github/push" }).body.unwrap()
}

fn push(sender: Sender, secret: &str) -> UrlRequest {
    signed(sender, secret, "push", &push_body(sender))
}

fn status(sender: Sender, secrets: &str, request: UrlRequest) -> u16 {
    receive(sender, secrets, request).map_or_else(|why| why.response(sender).status_code, |_| 202)
}

#[test]
fn both_secrets_of_a_rotation_pass_and_no_other() {
    for sender in SENDERS {
        let secrets = "\u{feff}old\r\n new \r\n";
        let statuses = ["old", "new", "ol", "older", "NEW"]
            .map(|secret| status(sender, secrets, push(sender, secret)));
        assert_eq!(statuses, [202, 202, 401, 401, 401], "{sender:?}");
    }
}

#[test]
fn an_empty_secret_never_passes() {
    for sender in SENDERS {
        for secrets in ["", "\n", " ", "one\n\ntwo"] {
            assert_eq!(status(sender, secrets, push(sender, "")), 401);
            assert_eq!(status(sender, secrets, request(&[], &push_body(sender))), 401);
        }
    }
}

#[test]
fn only_the_configured_forges_scheme_passes() {
    for configured in SENDERS {
        for sender in SENDERS.into_iter().filter(|&sender| sender != configured) {
            assert_eq!(status(configured, SECRET, push(sender, SECRET)), 401);
        }
    }
}

#[test]
fn a_signature_covers_the_very_bytes() {
    for (sender, name) in [
        (Sender::Gitea, "gitea/push"),
        (Sender::GitHub, "github/push"),
        (Sender::GitLab, "gitlab/push-signed"),
    ] {
        let (mut encoded, mut padded) = (sample(name), sample(name));
        encoded.body = encoded.body.map(|body| BASE64_STANDARD.encode(body));
        encoded.is_base64_encoded = true;
        padded.body = padded.body.map(|body| body + " ");
        assert_eq!(status(sender, SECRET, encoded), 202);
        assert_eq!(status(sender, SECRET, padded), 401);
    }
}

#[test]
fn a_part_of_a_signature_is_not_enough() {
    for length in [0, 2, 62] {
        let mut request = push(Sender::Gitea, SECRET);
        request.headers.get_mut("x-gitea-signature").unwrap().truncate(length);
        assert_eq!(status(Sender::Gitea, SECRET, request), 401);
    }
}

#[test]
fn a_gitlab_signing_token_is_a_key_in_base64() {
    let body = push_body(Sender::GitLab);
    let status_with = |key: &[u8], secret: &str| {
        let signature = BASE64_STANDARD.encode(hmac(key, &format!("id.17.{body}")));
        let list = format!("v1,AAAA v1,{signature}");
        let headers =
            [("webhook-id", "id"), ("webhook-timestamp", "17"), ("webhook-signature", &list)];
        status(Sender::GitLab, secret, request(&headers, &body))
    };
    assert_eq!(status_with(b"key", "whsec_a2V5"), 202);
    assert_eq!(status_with(b"other", "whsec_a2V5"), 401);
    assert_eq!(status_with(b"", "whsec_"), 401);
    assert_eq!(status_with(b"", "whsec_not base64"), 401);
}

#[test]
fn a_body_may_have_four_megabytes() {
    for (size, expected) in [(MAX_BODY, 202), (MAX_BODY + 1, 413)] {
        let body = push_body(Sender::GitLab);
        let body = " ".repeat(size - body.len()) + &body;
        let request = signed(Sender::GitLab, SECRET, "Push Hook", &body);
        assert_eq!(status(Sender::GitLab, SECRET, request), expected);
    }
}

#[test]
fn an_unreadable_payload_fails_except_where_that_turns_the_hook_off() {
    for body in ["", "{", "[]", &"[".repeat(100_000), r#"{"object_kind":"push"}"#] {
        let statuses =
            SENDERS.map(|sender| status(sender, SECRET, signed(sender, SECRET, "push", body)));
        assert_eq!(statuses, [400, 400, 200]);
    }
}

#[test]
fn secrets_are_read_again_when_old_and_never_in_a_rush() {
    let at = |seconds| Timestamp(1_000_000) + Duration::from_secs(seconds);
    let mut kept = KeptSecrets::default();
    assert!(kept.stale(at(0)));
    kept.record(at(0), None);
    assert!(!kept.stale(at(9)) && kept.stale(at(10)));

    kept.record(at(10), Some(Secrets::parse(SECRET)));
    assert!(!kept.may_read(at(19)) && kept.may_read(at(20)));
    assert!(!kept.stale(at(309)) && kept.stale(at(310)));

    kept.record(at(310), None);
    assert!(kept.get().is_some(), "an outage of Parameter Store must not lose hooks");
    assert!(kept.stale(at(320)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_payload_is_dropped_or_gives_a_message_that_can_be_read_back(
        sender in prop::sample::select(&SENDERS[..]),
        at in 0..300_usize,
        cut in 0..5_usize,
        noise in r#"[\\"{}\[\]:,u0é%]{0,4}"#,
    ) {
        let body = push_body(sender);
        let (before, after) = (body.chars().take(at), body.chars().skip(at + cut));
        let body: String = before.chain(noise.chars()).chain(after).collect();
        match receive(sender, SECRET, signed(sender, SECRET, "push", &body)) {
            Ok(message) => prop_assert_eq!(Message::decode(&message.encode()).unwrap(), message),
            Err(why) => prop_assert!(matches!(why, Dropped::Unreadable(_) | Dropped::Ignored(_))),
        }
    }
}
