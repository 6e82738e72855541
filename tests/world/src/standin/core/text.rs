//! What a forge finds in Markdown: quick actions, mentions, references and closing keywords.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::standin::Kind;

const QUICK_ACTIONS: &str = "approve assign assign_reviewer award cc clone close confidential \
    copy_metadata create_merge_request done draft due duplicate estimate label labels lock merge \
    milestone move react ready reassign rebase relabel relate remove_estimate remove_milestone \
    reopen request_review reviewer shrug spend submit_review subscribe tableflip target_branch \
    title todo unapprove unassign unlabel unlock unsubscribe weight wip";

#[derive(Debug, PartialEq, Eq)]
pub struct QuickAction {
    /// In lower case, without the slash.
    pub name: String,
    pub argument: String,
}

/// Cuts GitLab's quick actions out of a text.
pub fn take_quick_actions(text: &str, legacy: bool) -> (String, Vec<QuickAction>) {
    let plain = text.replace('\r', "");
    let lines: Vec<_> = plain.split('\n').collect();
    let fenced = if legacy { fenced_by_pattern(&lines) } else { fenced(&lines) };
    let (mut kept, mut actions) = (Vec::new(), Vec::new());
    for (line, is_code) in lines.into_iter().zip(fenced) {
        let command = line.strip_prefix('/').filter(|_| !is_code).unwrap_or_default();
        let (name, argument) =
            command.trim_end().split_once(' ').unwrap_or((command.trim_end(), ""));
        let name = name.to_lowercase();
        if QUICK_ACTIONS.split(' ').any(|known| known == name) {
            actions.push(QuickAction { name, argument: argument.into() });
        } else {
            kept.push(line);
        }
    }
    (kept.join("\n").trim_end().into(), actions)
}

/// Which lines are in a fence, as CommonMark has it.
fn fenced(lines: &[&str]) -> Vec<bool> {
    let mut open: Option<(char, usize)> = None;
    let mark = |line: &&str| {
        let text = line.trim_start_matches(' ');
        let sign = text.chars().next().filter(|sign| matches!(sign, '`' | '~'));
        let Some(sign) = sign.filter(|_| line.len() - text.len() < 4) else {
            return open.is_some();
        };
        let rest = text.trim_start_matches(sign);
        let length = text.len() - rest.len();
        match open {
            Some((opener, least)) => {
                if sign == opener && length >= least && rest.trim().is_empty() {
                    open = None;
                }
                true
            }
            None => {
                open = (length >= 3 && !rest.contains('`')).then_some((sign, length));
                open.is_some()
            }
        }
    };
    lines.iter().map(mark).collect()
}

/// Which lines older GitLabs take for code: from three backticks to a line of exactly three.
fn fenced_by_pattern(lines: &[&str]) -> Vec<bool> {
    let last_end = lines.iter().rposition(|line| *line == "```").unwrap_or(0);
    let mut open = false;
    let mark = |(index, line): (usize, &&str)| {
        let was_open = open;
        open = if open { *line != "```" } else { line.starts_with("```") && index < last_end };
        was_open || open
    };
    lines.iter().enumerate().map(mark).collect()
}

/// The text outside code and HTML comments.
fn prose(text: &str) -> String {
    static HIDDEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s)<!--.*?-->|<code>.*?</code>|<pre>.*?</pre>"));
    let lines: Vec<_> = text.lines().collect();
    let outside = lines.iter().zip(fenced(&lines)).filter(|(_, is_code)| !is_code);
    let visible: Vec<_> = outside.map(|(line, _)| without_code_spans(line)).collect();
    HIDDEN.replace_all(&visible.join("\n"), " ").into()
}

fn without_code_spans(line: &str) -> String {
    static TICKS: LazyLock<Regex> = LazyLock::new(|| pattern("`+"));
    let (mut prose, mut rest) = (String::new(), line);
    while let Some(opener) = TICKS.find(rest) {
        let (before, after) = (&rest[..opener.start()], &rest[opener.end()..]);
        let escaped = (before.len() - before.trim_end_matches('\\').len()) % 2 == 1;
        let closer = TICKS.find_iter(after).find(|run| !escaped && run.len() == opener.len());
        prose.extend([before, " "]);
        rest = closer.map_or(after, |closer| &after[closer.end()..]);
    }
    prose + rest
}

/// Mentions, and references to issues and requests.
pub fn links(text: &str, kind: Kind) -> BTreeSet<String> {
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?-u)(?:^|[\s\x21-\x25\x27-\x2e\x3a-\x40\x5b-\x5e\x60\x7b-\x7e])",
            r"(@\w(?:[\w./-]*\w)?|[#!]\d+\b|https?://[!-~]+/(?:issues|pull|merge_requests)/\d+)",
        ))
    });
    let prose = prose(text);
    let found = LINK.captures_iter(&prose).map(|found| found[1].to_owned());
    found.filter(|link| kind == Kind::GitLab || !link.starts_with('!')).collect()
}

/// The issues that a description or a commit message closes.
pub fn closed_issues(text: &str, kind: Kind) -> Vec<u64> {
    static KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i-u)\b(clos|fix|resolv|implement)(?:e|es|ed|s|ing)?:? +#(\d+)")
    });
    let acts = |word: &str| kind == Kind::GitLab || !word.eq_ignore_ascii_case("implement");
    let found = KEYWORD.captures_iter(text).filter(|found| acts(&found[1]));
    found.filter_map(|found| found[2].parse().ok()).collect()
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn actions(text: &str, legacy: bool) -> Vec<String> {
        take_quick_actions(text, legacy).1.into_iter().map(|action| action.name).collect()
    }

    #[test]
    fn known_commands_run_in_any_case_and_are_cut() {
        let (text, found) =
            take_quick_actions("a\r\n/Title New name\n/stackhook plan\n /close", false);
        assert_eq!(text, "a\n/stackhook plan\n /close");
        assert_eq!(found, [QuickAction { name: "title".into(), argument: "New name".into() }]);
    }

    #[test]
    fn only_current_versions_know_every_fence() {
        for (text, current, legacy) in [
            ("```\n/merge\n```", 0, 0),
            ("````\n```\n/merge\n````", 0, 1),
            ("~~~\n/merge\n~~~", 0, 1),
            ("```\nx\n```\n/merge", 1, 1),
            ("\r/merge", 1, 1),
        ] {
            let found = (actions(text, false).len(), actions(text, true).len());
            assert_eq!(found, (current, legacy), "{text:?}");
        }
    }

    #[test]
    fn links_count_only_outside_code() {
        let text = "@all, `@a` ``x`@b`` <code>@c</code> <!-- @d --> me@example.com &#64; \
                    (@acme/platform) #12 !3 \\`@e`\n```\n@f #4\n```";
        let found = |kind| links(text, kind).into_iter().collect::<Vec<_>>().join(" ");
        assert_eq!(found(Kind::GitLab), "!3 #12 @acme/platform @all @e");
        assert_eq!(found(Kind::GitHub), "#12 @acme/platform @all @e");
    }

    #[test]
    fn gitlab_has_one_more_closing_keyword() {
        let text = "Fixes #1, implements #2, prefix #3, see #4";
        assert_eq!(closed_issues(text, Kind::GitHub), [1]);
        assert_eq!(closed_issues(text, Kind::GitLab), [1, 2]);
    }
}
