//! The secrets and the queue around [`Receiver`].

use std::time::SystemTime;

use aws_sdk_sqs::error::DisplayErrorContext;
use stackhook_domain::message::Message;
use stackhook_domain::served::Served;
use stackhook_domain::time::Timestamp;
use stackhook_hooks::{Dropped, Hook, KeptSecrets, Receiver, Response, Secrets, UrlRequest};
use tokio::sync::Mutex;

use crate::settings::{self, setting};

/// What outlives a hook.
pub(crate) struct Endpoint {
    receiver: Receiver,
    secrets: Mutex<KeptSecrets>,
    secret_parameter: String,
    queue_url: String,
    ssm: aws_sdk_ssm::Client,
    sqs: aws_sdk_sqs::Client,
}

impl Endpoint {
    /// Reads the settings and the secrets. Lambda gives start-up a whole processor.
    pub(crate) async fn start() -> Result<Self, String> {
        let forge = setting("STACKHOOK_FORGE")?;
        let sender = forge.parse().map_err(|why| format!("STACKHOOK_FORGE is `{forge}`: {why}"))?;
        let name = setting("STACKHOOK_NAME")?;
        let name = name.parse().map_err(|why| format!("STACKHOOK_NAME is `{name}`: {why}"))?;
        let aws = settings::aws()?;
        let endpoint = Self {
            receiver: Receiver {
                sender,
                name,
                served: Served::parse(&setting("STACKHOOK_REPOSITORIES")?),
            },
            secrets: Mutex::default(),
            secret_parameter: setting("STACKHOOK_WEBHOOK_SECRET_PARAMETER")?,
            queue_url: setting("STACKHOOK_EVENTS_QUEUE")?,
            ssm: aws_sdk_ssm::Client::new(&aws),
            sqs: aws_sdk_sqs::Client::new(&aws),
        };
        endpoint.read_secrets(&mut *endpoint.secrets.lock().await).await;
        Ok(endpoint)
    }

    /// Verifies one hook, and queues what it calls for.
    pub(crate) async fn answer(&self, request: UrlRequest) -> Response {
        match self.receive(request).await {
            Ok(message) => self.enqueue(&message).await,
            Err(response) => response,
        }
    }

    async fn receive(&self, request: UrlRequest) -> Result<Message, Response> {
        let answer = |dropped: Dropped| dropped.response(self.receiver.sender);
        let hook = Hook::try_from(request).map_err(answer)?;
        let judge = |kept: &KeptSecrets| Some(self.receiver.receive(&hook, kept.get()?));

        let mut kept = self.secrets.lock().await;
        if kept.stale(now()) {
            self.read_secrets(&mut kept).await;
        }
        let mut verdict = judge(&kept);
        if verdict == Some(Err(Dropped::Unsigned)) && kept.may_read(now()) {
            self.read_secrets(&mut kept).await;
            verdict = judge(&kept);
        }
        let blind = "the webhook secret cannot be read: see the webhook function's log";
        verdict.ok_or_else(|| Response::text(503, blind))?.map_err(answer)
    }

    async fn read_secrets(&self, kept: &mut KeptSecrets) {
        let name = &self.secret_parameter;
        let secrets = match self.ssm.get_parameter().name(name).with_decryption(true).send().await {
            Ok(answer) => {
                let value = answer.parameter.and_then(|parameter| parameter.value);
                Some(Secrets::parse(&value.unwrap_or_default()))
            }
            // Deleting the parameter revokes its secrets.
            Err(error) if error.as_service_error().is_some_and(|e| e.is_parameter_not_found()) => {
                tracing::error!("every hook is refused until the parameter {name} holds a secret");
                Some(Secrets::default())
            }
            Err(error) => {
                tracing::error!("cannot read {name}: {}", DisplayErrorContext(error));
                None
            }
        };
        kept.record(now(), secrets);
    }

    async fn enqueue(&self, message: &Message) -> Response {
        let body = message.encode();
        match self.sqs.send_message().queue_url(&self.queue_url).message_body(&body).send().await {
            Ok(_) => Response::text(202, format!("queued: {body}")),
            Err(error) => {
                tracing::error!("cannot queue {body}: {}", DisplayErrorContext(error));
                Response::text(503, "the event was not queued; the next catch-up will find it")
            }
        }
    }
}

fn now() -> Timestamp {
    Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
