//! Checks an entry's values against the variables that the root module declares.

use stackhook_domain::expr::Expr;
use stackhook_domain::model::Checked;
use stackhook_domain::problem::{Problem, Problems, quoted};
use stackhook_domain::yaml::{Node, Pair};
use stackhook_stateful::Input;

use super::module::Module;
use crate::Settings;

/// Fills in `vars`.
pub(super) fn read(block: &Node<Expr>, root: &Module, settings: &mut Settings) -> Checked<()> {
    let pairs = |key| block.setting(key).map_or(Ok(&[][..]), Node::pairs);
    let variables = &root.outline.variables;
    let mut problems = Problems::default();
    for pair in pairs("vars")? {
        let name = &*pair.key;
        match variables.get(name) {
            Some(variable) if variable.structured => _ = settings.structured.insert(name.into()),
            None if root.is_whole => {
                let message = format!("the root module has no variable {}", quoted(name));
                let declared = variables.keys().map(String::as_str);
                problems.add(pair.location.error(message).suggesting(name, declared));
            }
            _ => {}
        }
        problems.take(check_secret(root, name, pair));
        settings.vars.insert(name.to_owned(), Input::read(&pair.value));
    }
    for pair in pairs("env")?.iter().chain(pairs("apply_env")?) {
        if let Some(name) = pair.key.strip_prefix("TF_VAR_") {
            problems.take(check_secret(root, name, pair));
        } else if &*pair.key == "TF_WORKSPACE" {
            let problem = pair.location.error("`TF_WORKSPACE` cannot be set here");
            problems.add(problem.with_help("Use the key `workspace`."));
        }
    }
    problems.finish().map(drop)
}

/// Only a mark in the state keeps a secret masked once it has been rotated.
fn check_secret(root: &Module, name: &str, pair: &Pair<Expr>) -> Result<(), Problem> {
    let is_exposed = root.outline.variables.get(name).is_some_and(|variable| !variable.sensitive);
    if is_exposed && Input::read(&pair.value).has_secret() {
        let message = format!("the variable {} gets a secret, and is not sensitive", quoted(name));
        return Err(pair.location.error(message).with_help("Add `sensitive = true` to its block."));
    }
    Ok(())
}
