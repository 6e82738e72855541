//! The link to a job's log. A plan has it as a field, and a failure as its cause's last line.

use super::row::{Row, Stage};

const LABEL: &str = "\nLog: ";
const CONSOLE: &str = "https://console.aws.amazon.com/s3/object/";

/// Where someone who may read the bucket sees the object `key`.
pub fn log_link(bucket: &str, region: &str, key: &str) -> String {
    let escape = |byte: u8| match is_safe(byte.into()) && !b"?&=%".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let key: String = key.bytes().map(escape).collect();
    format!("{CONSOLE}{bucket}?region={region}&prefix={key}")
}

/// `cause`, with a `link` that [`log_link`] made.
pub fn with_log(cause: &str, link: &str) -> String {
    format!("{}{LABEL}{link}", cause.trim_end())
}

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._/?&=%".contains(c)
}

/// A cause is anyone's text, so only an address in the console counts.
fn is_link(text: &str) -> bool {
    text.strip_prefix(CONSOLE).is_some_and(|rest| rest.chars().all(is_safe))
}

/// A cause without its link, and the link.
pub fn split(cause: &str) -> (&str, Option<&str>) {
    match cause.rsplit_once(LABEL) {
        Some((cause, link)) if is_link(link) => (cause, Some(link)),
        _ => (cause, None),
    }
}

/// ` ([log](…))`, or nothing for an instance that ran no job.
pub(super) fn markdown(row: &Row) -> String {
    let link = match &row.stage {
        Stage::Failed(cause) => split(cause).1,
        _ => row.plan.as_ref().and_then(|plan| plan.log.as_deref()).filter(|link| is_link(link)),
    };
    link.map(|link| format!(" ([log]({link}))")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_link_into_the_console_leaves_a_cause() {
        let link = log_link("b", "eu-west-1", "plans/a/é (1)&.log");
        assert!(link.ends_with("/b?region=eu-west-1&prefix=plans/a/%C3%A9%20%281%29%26.log"));
        assert_eq!(split(&with_log("broken\n", &link)), ("broken", Some(link.as_str())));
        for forged in ["https://example.com/", &format!("{link}) @all")] {
            assert_eq!(split(&with_log("broken", forged)).1, None);
        }
    }
}
