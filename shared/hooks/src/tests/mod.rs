//! Hooks enter as a Function URL would hand them over.

mod corpus;
mod damage;
mod guards;
mod samples;

use std::path::{Path, PathBuf};

use hmac::{Hmac, KeyInit as _, Mac as _};
use sha2::Sha256;

use super::*;

/// What the samples in `events/` are signed with.
const SECRET: &str = "example-secret";
const SENDERS: [Sender; 3] = [Sender::Gitea, Sender::GitHub, Sender::GitLab];

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn sample(name: &str) -> UrlRequest {
    let path = checkout().join(format!("events/webhook/{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn hmac(key: &[u8], message: &str) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
    mac.update(message.as_bytes());
    mac.finalize().into_bytes().to_vec()
}

fn request(headers: &[(&str, &str)], body: &str) -> UrlRequest {
    UrlRequest {
        headers: headers.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        body: Some(body.to_owned()),
        is_base64_encoded: false,
    }
}

fn signed(sender: Sender, secret: &str, event: &str, body: &str) -> UrlRequest {
    let digits = hex::encode(hmac(secret.as_bytes(), body));
    let prefixed = format!("sha256={digits}");
    let headers = match sender {
        Sender::Gitea => [("x-gitea-event", event), ("x-gitea-signature", &digits)],
        Sender::GitHub => [("x-github-event", event), ("x-hub-signature-256", &prefixed)],
        Sender::GitLab => [("x-gitlab-event", event), ("x-gitlab-token", secret)],
    };
    request(&headers, body)
}

fn receive(sender: Sender, secrets: &str, request: UrlRequest) -> Result<Message, Dropped> {
    let receiver = Receiver { sender, served: Served::parse("*"), name: Default::default() };
    receiver.receive(&Hook::try_from(request)?, &Secrets::parse(secrets))
}

/// One line that says what became of a hook.
fn outcome(result: Result<Message, Dropped>) -> String {
    match result {
        Ok(Message::Push { repo, branch, commit, pusher }) => {
            format!("{repo}: push {branch} {} by {pusher:?}", commit.short())
        }
        Ok(Message::Request { repo, number, head }) => {
            format!("{repo}: request {number} {:?}", head.as_ref().map(|head| head.short()))
        }
        Ok(Message::Comment { repo, thread }) => format!("{repo}: comment {thread:?}"),
        Ok(Message::MergeQueue { repo, commit, base }) => {
            format!("{repo}: merge queue {} on {}", commit.short(), base.short())
        }
        Ok(other) => other.encode(),
        Err(dropped) => dropped.to_string(),
    }
}

/// The JSON files below `folder`, sorted.
fn payloads(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(payloads(&path));
        } else if path.extension().is_some_and(|extension| extension == "json") {
            found.push(path);
        }
    }
    found.sort();
    found
}
