//! The end of a container's log.

use aws_sdk_cloudwatchlogs::Client;
use aws_sdk_cloudwatchlogs::config::{Builder, Region};
use stackhook_aws::{Fault, Sorted};

use super::Api;
use crate::decide::diagnosis::Stream;

/// A page may be empty although there is more before it.
const MOST_PAGES: usize = 4;

impl Api {
    /// The last events of `stream`, oldest first.
    pub(crate) async fn log_tail(&self, stream: &Stream, most: u32) -> Result<Vec<String>, Fault> {
        let mut config = Builder::from(self.target.config());
        if let Some(region) = &stream.region {
            config = config.region(Region::new(region.clone()));
        }
        let request = (Client::from_conf(config.build()).get_log_events())
            .log_group_name(&stream.group)
            .log_stream_name(&stream.name)
            .start_from_head(false)
            .limit(i32::try_from(most).unwrap_or(1));
        let mut token = None;
        for _ in 0..MOST_PAGES {
            let page = request
                .clone()
                .set_next_token(token.clone())
                .send()
                .await
                .sorted("GetLogEvents")?;
            if !page.events().is_empty() || page.next_backward_token == token {
                let messages = page.events().iter().filter_map(|event| event.message());
                return Ok(messages.map(|message| message.trim_end().to_owned()).collect());
            }
            token = page.next_backward_token;
        }
        Ok(Vec::new())
    }
}
