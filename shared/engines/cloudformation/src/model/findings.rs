//! Collects problems, so that one reading reports all that it can.

use stackhook_domain::model::Checked;
use stackhook_domain::problem::Problem;

/// Errors and warnings so far.
#[derive(Default)]
pub(super) struct Findings {
    problems: Vec<Problem>,
    /// Also set, with no problem, by a file that is not loaded yet.
    failed: bool,
}

impl Findings {
    pub(super) fn add(&mut self, problem: Problem) {
        self.failed |= problem.is_error();
        self.problems.push(problem);
    }

    pub(super) fn extend(&mut self, problems: impl IntoIterator<Item = Problem>) {
        problems.into_iter().for_each(|problem| self.add(problem));
    }

    /// The value of `result`, or else notes why there is none.
    pub(super) fn take<T>(&mut self, result: Result<T, impl Into<Vec<Problem>>>) -> Option<T> {
        self.failed |= result.is_err();
        result.map_err(|problems| self.extend(problems.into())).ok()
    }

    /// The warnings if nothing failed, and otherwise the errors.
    pub(super) fn finish(mut self) -> Checked<Vec<Problem>> {
        self.problems.sort();
        self.problems.dedup();
        if self.failed {
            self.problems.retain(Problem::is_error);
            return Err(self.problems);
        }
        Ok(self.problems)
    }
}

/// Problems as the cause of a failed operation.
pub(super) fn cause(problems: impl Into<Vec<Problem>>) -> String {
    let lines: Vec<String> = problems.into().iter().map(Problem::to_string).collect();
    if lines.is_empty() {
        return "a file that the template needs was not stored with it".to_owned();
    }
    lines.join("\n")
}
