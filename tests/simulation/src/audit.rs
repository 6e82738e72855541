//! What stackhook stores, and what it tells people.

use async_trait::async_trait;
use stackhook_driver::notification::Notification;
use stackhook_driver::ports::channel::{Channel, Undelivered};

use crate::process::Process;

#[derive(Default)]
pub(crate) struct Audit {
    /// Each item, object and message, after its partition or name. `None` keeps nothing.
    pub stored: Option<Vec<(String, String)>>,
    /// `None` if the installation has no channel.
    pub chat: Option<Chat>,
}

#[derive(Default)]
pub(crate) struct Chat {
    pub is_down: bool,
    pub heard: Vec<Notification>,
}

impl Audit {
    pub fn keep(&mut self, name: &str, content: &[u8]) {
        if let Some(stored) = &mut self.stored {
            stored.push((name.to_owned(), String::from_utf8_lossy(content).into_owned()));
        }
    }
}

/// The chat, as one process reaches it.
pub(crate) struct Line(pub std::sync::Arc<Process>);

#[async_trait]
impl Channel for Line {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn batch(&self) -> usize {
        2
    }

    async fn send(&self, notifications: &[Notification]) -> Result<(), Undelivered> {
        let later = |cause| Undelivered::Later { cause, after: None };
        let post = self.0.call("chat.send", later, |state| match &mut state.audit.chat {
            Some(Chat { is_down: false, heard }) => {
                heard.extend_from_slice(notifications);
                Ok(())
            }
            _ => Err(later("the chat is down".to_owned())),
        });
        post.await
    }
}
