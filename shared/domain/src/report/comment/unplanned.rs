//! What the comment says when there is no plan.

use super::signature;
use crate::ids::Sha;
use crate::name::Name;
use crate::problem::Problem;
use crate::report::text::{Block, code, count, cut};

/// The comment for a commit whose config or templates cannot be read.
pub fn broken(commit: &Sha, problems: &[Problem], name: &Name) -> String {
    const SHOWN: usize = 20;
    let mut block = Block::default();
    for problem in problems.iter().take(SHOWN) {
        block.push(" ", &cut(&problem.to_string(), 700));
    }
    if problems.len() > SHOWN {
        block.push(" ", &format!("and {} more", problems.len() - SHOWN));
    }
    format!(
        "{}\n### {} has {}{}\n\n{}\nNo stack was touched. `stackhook check` finds these offline.\n",
        name.marker(),
        code(commit.short()),
        count(problems.len(), "error"),
        signature(name),
        block.fenced("text"),
    )
}

/// The comment for a fork's request that touches a stack.
pub fn fork_note(commit: &Sha, name: &Name) -> String {
    format!(
        "{}\nThis request comes from a fork, so it is not planned by itself. A member who has \
         read {} can ask for a plan by commenting `{name} plan`.\n",
        name.marker(),
        code(commit.short())
    )
}
