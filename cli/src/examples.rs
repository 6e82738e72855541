//! The examples at the end of each command's help.

use std::fmt::Write as _;

use clap::Command;

/// What follows `stackhook`, and what that does. An example belongs to each command that starts it.
const EXAMPLES: &[(&str, &str)] = &[
    ("init", "Write stackhook.yaml"),
    ("init --dry-run", "Only show it"),
    ("init --var-file vars/prod.yaml", "Give Sceptre's variables their values"),
    ("check", "Validate the work tree"),
    ("check --json", "List the problems for a script"),
    ("stacks", "List the instances"),
    ("stacks --graph", "Draw their dependencies, in Mermaid"),
    ("affected --base origin/main", "List what a merge would change"),
    ("plan", "Plan every stack"),
    ("plan network 'tenant/*@prod'", "Plan some"),
    ("plan --detailed-exitcode --json", "Plan for a script"),
    ("apply network", "Plan one stack, ask, and apply it"),
    ("apply --yes", "Apply every stack without asking"),
    ("apply --bucket acme-stackhook", "Keep uploads and state there, with no installation"),
    ("policy test", "Run the policies"),
    ("compliance", "Show what each policy last found"),
    ("status", "Show every instance"),
    ("status --json --repo platform/infra", "Ask from outside a clone"),
    ("state list db", "List the versions of a state"),
    ("state pull db@prod", "Print the current one"),
    ("state push db terraform.tfstate", "Bring a state from elsewhere"),
    ("state dismiss db", "Give up a rescued state"),
    ("history", "Show the latest entries"),
    ("history 'tenant/*' --since 7d", "Show a week of some stacks"),
    ("logs network --follow", "Follow a stack's apply"),
    ("unlock network --reason 'abandoned'", "End a request's hold"),
    ("drift", "Scan, and list what differs"),
    ("rollback network", "Go back to the version before"),
    ("redeploy api@prod", "Deploy the same version again"),
    ("freeze --reason 'incident'", "Stop every apply"),
    ("freeze '*@prod' --reason 'sale'", "Stop those of one target"),
    ("thaw", "Let applies go on"),
    ("connect", "Store the forge's token, and add the hook"),
    ("connect --org --token-file token.txt", "Do so for a whole organisation"),
    ("doctor", "Find what is wrong with an installation"),
    ("schema", "Print the schema"),
    ("completions bash", "Print the script for Bash"),
    ("completions zsh", "Print it for Zsh"),
];

/// Those of the program itself.
const FIRST_STEPS: [&str; 4] = ["init", "check", "plan", "apply network"];

pub(crate) fn added(command: Command) -> Command {
    let first_steps = text(|line| FIRST_STEPS.contains(&line));
    command.after_help(first_steps).mut_subcommands(|verb| below("", verb))
}

fn below(parents: &str, verb: Command) -> Command {
    let path = format!("{parents}{} ", verb.get_name());
    let examples = text(|line| format!("{line} ").starts_with(&path));
    verb.after_help(examples).mut_subcommands(|verb| below(&path, verb))
}

fn text(belongs: impl Fn(&str) -> bool) -> String {
    let examples = || EXAMPLES.iter().filter(|(line, _)| belongs(line));
    let width = examples().map(|(line, _)| line.len()).max().unwrap_or_default();
    let heading = clap::builder::Styles::default().get_header().to_owned();
    let mut text = format!("{heading}Examples:{heading:#}");
    for (line, what) in examples() {
        _ = write!(text, "\n  stackhook {line:width$}  # {what}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(command: &Command) {
        let help = command.get_after_help().unwrap().to_string();
        assert!(help.lines().count() > 1, "`{}` has no example", command.get_name());
        for line in help.lines().skip(1) {
            let words = line.split('#').next().unwrap().split_whitespace();
            let parsed =
                crate::command().try_get_matches_from(words.map(|it| it.trim_matches('\'')));
            assert!(parsed.is_ok(), "{line}: {}", parsed.unwrap_err());
        }
        command.get_subcommands().for_each(check);
    }

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        check(&crate::command());
    }
}
