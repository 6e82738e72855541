//! Runs Rego policies, with conftest's conventions.

mod imports;
mod nesting;
mod results;
mod rules;
mod sprintf;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use regorus::Engine;
use regorus::utils::limits::ExecutionTimerConfig;
use serde_json::Value;
use stackhook_domain::policy::{Evaluator, Findings, Modules};

use self::rules::{Role, Rule};

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Evaluates Rego.
#[derive(Clone, Copy, Debug)]
pub struct Rego {
    /// How long one policy may take on one input.
    pub time_limit: Duration,
}

impl Default for Rego {
    fn default() -> Self {
        Self { time_limit: TIME_LIMIT }
    }
}

impl Evaluator for Rego {
    fn evaluate(&self, modules: &Modules, input: &Value) -> Result<Findings, String> {
        guarded(|| {
            let mut run = Run::new(modules, self.time_limit)?;
            run.engine.set_input_json(&input.to_string()).map_err(explain)?;
            run.findings()
        })
    }
}

impl Rego {
    /// Compiles `modules`, and says why they are no policy if they are not.
    pub fn check(&self, modules: &Modules) -> Result<(), String> {
        guarded(|| Run::new(modules, self.time_limit).map(drop))
    }

    /// Runs the `test_` rules. Gives each one's name, with the cause if it failed.
    pub fn test(&self, modules: &Modules) -> Result<Vec<(String, Option<String>)>, String> {
        guarded(|| {
            let mut run = Run::new(modules, self.time_limit)?;
            let tests = run.rules.iter().filter(|rule| rule.role() == Some(Role::Test));
            let tests: Vec<_> = tests.cloned().collect();
            let outcome = |test: Rule| {
                run.deadline = Instant::now() + self.time_limit;
                let failure = match run.value(&test) {
                    Ok(Value::Bool(true)) => None,
                    Ok(_) => Some("it does not hold".to_owned()),
                    Err(cause) => Some(cause),
                };
                (test.name, failure)
            };
            Ok(tests.into_iter().map(outcome).collect())
        })
    }
}

/// A policy never passes by failing, not even by a fault of the interpreter's.
fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err("the Rego interpreter failed on it".to_owned()))
}

/// regorus draws the line that is wrong, which does not survive being made one line.
fn explain(error: impl std::fmt::Display) -> String {
    let text = format!("{error:#}");
    let is_drawing = |line: &str| {
        line.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start().starts_with('|')
    };
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !is_drawing(line));
    let words = lines.map(|line| match line.strip_prefix("--> ") {
        Some(place) => format!("{place}:"),
        None => line.strip_prefix("error: ").unwrap_or(line).to_owned(),
    });
    words.collect::<Vec<_>>().join(" ")
}

struct Run {
    engine: Engine,
    rules: BTreeSet<Rule>,
    limit: Duration,
    deadline: Instant,
}

impl Run {
    fn new(modules: &Modules, limit: Duration) -> Result<Self, String> {
        let deadline = Instant::now() + limit;
        let mut engine = Engine::new();
        // As in OPA, a built-in that is given the wrong type is undefined.
        engine.set_strict_builtin_errors(false);
        let extension = Box::new(|it: Vec<regorus::Value>| Ok(sprintf::sprintf(&it)));
        engine.add_extension("sprintf".to_owned(), 2, extension).map_err(explain)?;
        for (path, text) in modules {
            nesting::refuse_deep(path, text)?;
            let text = imports::qualify_calls(text).unwrap_or_else(|| text.clone());
            engine.set_rego_v0(false);
            if let Err(error) = engine.add_policy(path.clone(), text.clone()) {
                engine.set_rego_v0(true);
                engine.add_policy(path.clone(), text).map_err(|_| explain(error))?;
            }
        }
        rules::refuse_recursion(&mut engine)?;
        // Any query has the modules analysed, which finds unbound variables.
        engine.eval_query("true".to_owned(), false).map_err(explain)?;
        let rules = rules::of(&mut engine);
        if !rules.iter().any(|rule| matches!(rule.role(), Some(Role::Deny | Role::Warn))) {
            return Err("it has no `deny`, `violation` or `warn` rule".to_owned());
        }
        Ok(Self { engine, rules, limit, deadline })
    }

    /// The rule's value; null if it is undefined.
    fn value(&mut self, rule: &Rule) -> Result<Value, String> {
        let late = format!("it ran past its limit of {:?}", self.limit);
        let limit = self.deadline.checked_duration_since(Instant::now()).ok_or(late.as_str())?;
        let check_interval = NonZeroU32::MIN.saturating_add(63);
        self.engine.set_execution_timer_config(ExecutionTimerConfig { limit, check_interval });
        let path = format!("data.{}.{}", rule.package, rule.name);
        let value = match self.engine.eval_rule(path.clone()) {
            // To regorus, `deny["public"] if …` makes the rule `deny.public`, and no rule `deny`.
            Err(error) if error.to_string() == "not a valid rule path" => {
                self.engine.eval_query(path, false).map(|found| {
                    let first = found.result.into_iter().flat_map(|it| it.expressions).next();
                    first.map_or(regorus::Value::Undefined, |it| it.value)
                })
            }
            value => value,
        };
        // A time-out inside a built-in or a negation may read as "undefined".
        match value.map_err(explain) {
            _ if Instant::now() >= self.deadline => Err(late),
            Ok(regorus::Value::Undefined) => Ok(Value::Null),
            value => serde_json::to_value(value?).map_err(explain),
        }
    }

    fn findings(&mut self) -> Result<Findings, String> {
        let rules = self.rules.clone();
        let mut excepted = BTreeSet::new();
        for rule in rules.iter().filter(|rule| rule.role() == Some(Role::Exception)) {
            let suffixes = results::suffixes(&self.value(rule)?);
            excepted.extend(suffixes.into_iter().map(|suffix| (&rule.package, suffix)));
        }
        let mut findings = Findings::default();
        for rule in &rules {
            let list = match rule.role() {
                _ if excepted.contains(&(&rule.package, rule.suffix().to_owned())) => continue,
                Some(Role::Deny) => &mut findings.denials,
                Some(Role::Warn) => &mut findings.warnings,
                _ => continue,
            };
            list.extend(results::messages(&rule.name, &self.value(rule)?));
        }
        Ok(findings)
    }
}
