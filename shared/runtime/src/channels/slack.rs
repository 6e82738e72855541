//! An incoming webhook of Slack's, or of a chat that takes the same JSON.
//!
//! Its URL is a secret, so no error shows it.

use std::fmt::Write as _;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Response, Url, redirect};
use serde_json::json;
use stackhook_domain::report::text::{cut, one_line};
use stackhook_driver::notification::Notification;
use stackhook_driver::ports::channel::{Channel, Undelivered};

use crate::Parameter;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Slack splits a text of over 4,000 characters.
const LONGEST_TEXT: usize = 3500;
const LONGEST_QUOTE: usize = 300;

/// The parameter is read for each message, so a new URL takes effect at once.
pub(super) struct Slack(pub Parameter);

#[async_trait]
impl Channel for Slack {
    fn name(&self) -> &'static str {
        "slack"
    }

    /// Slack takes one message a second, so all that waits goes into one.
    fn batch(&self) -> usize {
        usize::MAX
    }

    async fn send(&self, notifications: &[Notification]) -> Result<(), Undelivered> {
        let later = |cause: String| Undelivered::Later { cause, after: None };
        let url = self.0.read().await.map_err(|error| later(error.to_string()))?;
        let url = Url::parse(url.trim_start_matches('\u{feff}').trim()).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            later("the parameter that SlackUrlParameter names holds no URL: correct it".to_owned())
        })?;
        let body =
            json!({ "text": text(notifications), "unfurl_links": false, "unfurl_media": false });
        let client = Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        let post = async { client.no_proxy().build()?.post(url).json(&body).send().await };
        let answer = post.await.map_err(|error| {
            let what = if error.is_timeout() { "did not answer" } else { "cannot be reached" };
            later(format!("the Slack URL {what}: check it, and the functions' way out"))
        })?;
        judge(&answer)
    }
}

fn judge(answer: &Response) -> Result<(), Undelivered> {
    let cause = format!("the Slack URL answered {}", answer.status());
    match answer.status().as_u16() {
        200..300 => Ok(()),
        400 | 413 | 422 => Err(Undelivered::Refused(cause)),
        // A URL that was revoked counts too: the operator may store a new one.
        _ => {
            let seconds = answer.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok());
            let after = seconds.and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
            Err(Undelivered::Later { cause, after })
        }
    }
}

fn text(notifications: &[Notification]) -> String {
    let mut text = String::new();
    for (shown, news) in notifications.iter().enumerate() {
        let line = line(news);
        if shown > 0 && text.len() + line.len() > LONGEST_TEXT {
            let rest = notifications.len() - shown;
            return text
                + &format!("and {rest} more; see `stackhook status` and `stackhook history`");
        }
        _ = writeln!(text, "{line}");
    }
    text
}

fn line(news: &Notification) -> String {
    let subject = news.instance.as_ref().map(|id| format!(" of {}", quote(id.label())));
    let facts = [
        news.commit.as_ref().map(|commit| format!("commit {}", quote(commit.short()))),
        news.request.map(|number| format!("request {number}")),
        news.by.as_ref().map(|by| format!("by {}", quote(by))),
        news.run.map(|run| format!("run `{:.12}`", run.to_string())),
    ];
    let facts: String = facts.into_iter().flatten().map(|fact| format!(", {fact}")).collect();
    format!(
        "*{}*{} in {}{facts}: {}",
        news.matter.word(),
        subject.unwrap_or_default(),
        quote(news.repo.as_str()),
        quote(&news.detail)
    )
}

/// Users' text as code, where it mentions nobody and marks up nothing.
fn quote(text: &str) -> String {
    let mut quoted = String::from('`');
    for c in one_line(&cut(text, LONGEST_QUOTE)).trim().chars() {
        match c {
            '&' => quoted.push_str("&amp;"),
            '<' => quoted.push_str("&lt;"),
            '>' => quoted.push_str("&gt;"),
            '`' => quoted.push('\''),
            // Other chats take a bare name for a mention.
            '@' => quoted.push_str("@\u{200b}"),
            _ => quoted.push(c),
        }
    }
    quoted + if text.trim().is_empty() { " `" } else { "`" }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channels::sample;

    #[test]
    fn users_text_stays_text() {
        let news = sample("`<!channel>` @here\n<https://x|a> & *b*");
        assert_eq!(
            text(&[news]).replace('\u{200b}', "~"),
            "*failure* of `api@~prod` in `acme/infra`, commit `0123456`, request 7, by `ada`, run \
             `000000000000`: `'&lt;!channel&gt;' @~here &lt;https://x|a&gt; &amp; *b*`\n"
        );
    }

    #[test]
    fn a_flood_is_one_short_message() {
        let text = text(&vec![sample(&"x".repeat(600)); 500]);
        assert!(text.len() < 4000 && text.contains("and 492 more"), "{text}");
    }
}
