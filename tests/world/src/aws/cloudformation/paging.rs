//! Cuts lists into pages.

use super::emulator::{Outcome, Refusal};
use super::form::Form;
use super::rules::StackRules;
use super::xml::Xml;

/// The element that holds the list of a paged action.
pub(super) fn list_of(action: &str) -> Option<&'static str> {
    Some(match action {
        "DescribeChangeSet" => "Changes",
        "DescribeEvents" => "OperationEvents",
        "DescribeStackEvents" => "StackEvents",
        "DescribeStackResourceDrifts" => "StackResourceDrifts",
        "DescribeStacks" => "Stacks",
        "ListChangeSets" => "Summaries",
        "ListExports" => "Exports",
        "ListImports" => "Imports",
        "ListStackResources" => "StackResourceSummaries",
        "ListStacks" => "StackSummaries",
        _ => return None,
    })
}

/// Cuts a result that holds its whole list down to the page that the request asks for.
pub(super) fn cut(mut result: Xml, request: &Form, rules: &StackRules) -> Outcome {
    let action = request.get("Action");
    let Some(list) = list_of(action) else { return Ok(result) };
    let members = result.take(list);
    let total = members.len();
    // New events arrive at the front, so a token for them counts from the back.
    let position = |offset: usize| {
        if action == "DescribeStackEvents" { total.saturating_sub(offset) } else { offset }
    };

    let (start, after_empty_page) =
        match request.get("NextToken").split('/').collect::<Vec<_>>()[..] {
            [""] => Some((0, false)),
            [issuer, place, empty] if issuer == action => {
                place.parse().ok().map(position).zip(empty.parse().ok())
            }
            _ => None,
        }
        .ok_or_else(|| Refusal::invalid("Invalid NextToken"))?;

    let one_stack = action == "DescribeStacks" && request.has("StackName");
    let empty = rules.empty_pages && !after_empty_page && !one_stack;
    let asked = request.get("MaxResults").parse().unwrap_or(usize::MAX);
    let size = if empty { 0 } else { rules.page_size.min(asked).max(1) };
    result.put(Xml::node(list, members.into_iter().skip(start).take(size)));
    let end = start.saturating_add(size);
    if end < total {
        result.set("NextToken", &format!("{action}/{}/{empty}", position(end)));
    }
    Ok(result)
}
