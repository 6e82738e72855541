//! A hook that asks for nothing, to try a webhook and its secret with.

use crate::{Sender, signature};

/// What to post. A webhook that knows the secret answers 200.
pub struct Ping {
    /// On GitLab, one of them is the secret itself.
    pub headers: Vec<(&'static str, String)>,
    /// JSON.
    pub body: &'static str,
}

impl Ping {
    /// As `sender` would sign it with `secret`.
    pub fn new(sender: Sender, secret: &str) -> Self {
        let body = r#"{"object_kind":"ping"}"#;
        let signature = signature::sign(secret.as_bytes(), &[body.as_bytes()]);
        let digits = hex::encode(signature.unwrap_or_default());
        let (event, proof) = match sender {
            Sender::Gitea => ("x-gitea-event", ("x-gitea-signature", digits)),
            Sender::GitHub => {
                ("x-github-event", ("x-hub-signature-256", format!("sha256={digits}")))
            }
            Sender::GitLab => ("x-gitlab-event", ("x-gitlab-token", secret.to_owned())),
        };
        let json = ("content-type", "application/json".to_owned());
        Self { headers: vec![json, (event, "ping".to_owned()), proof], body }
    }
}
