//! What CloudFormation would refuse in one stack, and what the stack exports and imports.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use stackhook_domain::expr::Expr;
use stackhook_domain::problem::{Location, Problem, Severity, quoted};
use stackhook_domain::workspace::Home;
use stackhook_domain::yaml::{Node, Pair};
use unicode_normalization::UnicodeNormalization;

use super::bundle::{Bundle, Part};
use super::findings::Findings;
use super::template::{MACRO_CALL, Parameter, Resource, Scope, Template};

pub(super) const IAM: &str = "CAPABILITY_IAM";
pub(super) const NAMED_IAM: &str = "CAPABILITY_NAMED_IAM";
pub(super) const AUTO_EXPAND: &str = "CAPABILITY_AUTO_EXPAND";

/// A value, and where it was written.
#[derive(Clone, Debug)]
pub(super) struct Given {
    pub(super) value: Expr,
    pub(super) at: Location,
}

/// What an entry says of its stack.
pub(super) struct Stack<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) account: Option<&'a str>,
    pub(super) region: &'a str,
    /// Where what the entry lacks is reported.
    pub(super) at: &'a Location,
    pub(super) parameters: &'a BTreeMap<String, Given>,
    pub(super) kept: &'a BTreeMap<String, Location>,
    pub(super) capabilities: &'a BTreeSet<String>,
}

/// How a stack and those nested in it are tied to others.
#[derive(Default)]
pub(super) struct Links {
    pub(super) exports: BTreeSet<String>,
    pub(super) imports: BTreeSet<String>,
}

/// Checks `stack` against its template and the nested ones.
pub(super) fn check(bundle: &Bundle, stack: &Stack<'_>, findings: &mut Findings) -> Links {
    let mut arguments: Arguments<'_> = (stack.parameters.iter())
        .map(|(name, Given { value, at })| {
            let text = value.as_literal().map(str::to_owned);
            (name.as_str(), Argument { text, is_secret: value.has_secret(), kept: false, at })
        })
        .collect();
    for (name, at) in stack.kept {
        let unknown = Argument { text: None, is_secret: false, kept: true, at };
        arguments.entry(name).or_insert(unknown).kept = true;
    }
    let mut checker = Checker { stack, findings, links: Links::default(), asked: Vec::new() };
    checker.parameters(bundle, &arguments, stack.at, "`parameters` or in a parameter file");
    checker.stack(bundle, stack.name, &arguments, true);
    checker.links
}

/// What a parameter is given.
struct Argument<'a> {
    text: Option<String>,
    is_secret: bool,
    /// Whether the live stack's value counts instead, once there is one.
    kept: bool,
    at: &'a Location,
}

type Arguments<'a> = BTreeMap<&'a str, Argument<'a>>;

struct Checker<'a> {
    stack: &'a Stack<'a>,
    findings: &'a mut Findings,
    links: Links,
    /// The capabilities that were reported missing, each once.
    asked: Vec<(&'static str, Severity)>,
}

impl Checker<'_> {
    /// `at` is where parameters are given, and `place` is how to say so.
    fn parameters(&mut self, bundle: &Bundle, given: &Arguments<'_>, at: &Location, place: &str) {
        let declared = &bundle.document.template.parameters;
        let template = || quoted(&bundle.path);
        for (name, argument) in given {
            let problem = match declared.get(*name) {
                Some(parameter) => refusal(name, parameter, argument),
                None => {
                    let message = format!("{} declares no parameter {}", template(), quoted(name));
                    let names = declared.keys().map(String::as_str);
                    Some(argument.at.error(message).suggesting(name, names))
                }
            };
            self.findings.extend(problem);
        }
        for (name, parameter) in declared.iter().filter(|(name, _)| !given.contains_key(&***name)) {
            let declaration = || bundle.document.place_of("Parameters", name);
            let Some(default) = &parameter.default else {
                let (name, declaration) = (quoted(name), declaration());
                let message =
                    format!("the parameter {name} ({declaration}) has no value or default");
                self.findings.add(at.error(message).with_help(format!("Set it under {place}.")));
                continue;
            };
            if let Some(broken) = parameter.refuses(default) {
                let message = format!("the default of the parameter {} {broken}", quoted(name));
                let help = format!("Correct it, or set a value under {place}.");
                self.findings.add(declaration().error(message).with_help(help));
            }
        }
    }

    /// `certain` is false for a nested stack whose condition is not known.
    fn stack(&mut self, bundle: &Bundle, name: Option<&str>, given: &Arguments<'_>, certain: bool) {
        let template = &bundle.document.template;
        let known = |argument: &Argument<'_>| argument.text.clone().filter(|_| !argument.kept);
        let parameters = given.iter().map(|(name, it)| ((*name).to_owned(), known(it))).collect();
        let Stack { account, region, .. } = *self.stack;
        let scope = Scope { stack: name, account, region, parameters: &parameters };

        self.links.exports.extend(template.exports(&scope));
        self.links.imports.extend(template.imports(&scope));
        for (_, part) in bundle.parts() {
            if let Part::File { imports, .. } = part {
                self.links.imports.extend(template.import_names(imports, &scope));
            }
        }
        for (id, resource) in &template.resources {
            if let Some(capability) = capability_for(resource).filter(|it| !self.is_allowed(it)) {
                let exists = template.exists(resource.condition.as_deref(), &scope);
                let at = bundle.document.place_of("Resources", id);
                let what = format!("the {} {} ({at})", resource.kind, quoted(id));
                self.ask_for(capability, &what, certain && exists == Some(true));
            }
        }
        self.secret_outputs(bundle, given);
        for (owner, child) in bundle.children() {
            self.nested(template, owner, child, &scope, given, certain);
        }
    }

    fn nested(
        &mut self,
        parent: &Template,
        owner: &Pair,
        child: &Bundle,
        scope: &Scope<'_>,
        given: &Arguments<'_>,
        certain: bool,
    ) {
        // A stack set deploys its template elsewhere, with capabilities of its own.
        let kind = owner.value.get("Type").and_then(Node::as_str);
        let resource = parent.resources.get(&*owner.key);
        let exists = resource.and_then(|it| parent.exists(it.condition.as_deref(), scope));
        if kind == Some("AWS::CloudFormation::StackSet") || exists == Some(false) {
            return;
        }
        let certain = certain && exists.is_some();
        if child.document.template.is_transformed() && !self.is_allowed(AUTO_EXPAND) {
            let what = format!("the transform in the nested template {}", quoted(&child.path));
            self.ask_for(
                AUTO_EXPAND,
                &what,
                certain && !child.document.template.transforms.is_empty(),
            );
        }

        let unknown =
            || Argument { text: None, is_secret: false, kept: false, at: &owner.location };
        let Some(passed) = resource.and_then(passed_parameters) else {
            let names = child.document.template.parameters.keys();
            let arguments = names.map(|name| (name.as_str(), unknown())).collect();
            return self.stack(child, None, &arguments, certain);
        };
        let written = owner.value.get("Properties").and_then(|it| it.get("Parameters"));
        let mut arguments = Arguments::new();
        for (name, value) in passed {
            let argument = Argument {
                text: parent.evaluate(value, scope),
                is_secret: secret_in(value, given).is_some(),
                at: written.and_then(|it| it.get(name)).map_or(&owner.location, |it| &it.location),
                ..unknown()
            };
            arguments.insert(name, argument);
        }
        let place = format!("the `Parameters` of {}", quoted(&owner.key));
        self.parameters(child, &arguments, &owner.location, &place);
        self.stack(child, None, &arguments, certain);
    }

    fn secret_outputs(&mut self, bundle: &Bundle, given: &Arguments<'_>) {
        if !given.values().any(|argument| argument.is_secret) {
            return;
        }
        for (name, output) in &bundle.document.template.outputs {
            if let Some(secret) = secret_in(&output.value, given) {
                let at = bundle.document.place_of("Outputs", name);
                let (name, secret) = (quoted(name), quoted(secret));
                let problem =
                    at.warning(format!("the output {name} is made of the secret {secret}"));
                self.findings.add(problem.with_help("`NoEcho` does not hide outputs in AWS."));
            }
        }
    }

    fn is_allowed(&self, capability: &str) -> bool {
        let has = |name: &str| self.stack.capabilities.contains(name);
        has(capability) || (capability == IAM && has(NAMED_IAM))
    }

    fn ask_for(&mut self, capability: &'static str, what: &str, certain: bool) {
        let (severity, needs) =
            if certain { (Severity::Error, "needs") } else { (Severity::Warning, "may need") };
        if !self.asked.contains(&(capability, severity)) {
            self.asked.push((capability, severity));
            let problem = self.stack.at.error(format!("{what} {needs} {capability}"));
            let help = format!("Add {capability} to the stack's `capabilities`.");
            self.findings.add(Problem { severity, ..problem }.with_help(help));
        }
    }
}

fn refusal(name: &str, parameter: &Parameter, argument: &Argument<'_>) -> Option<Problem> {
    if argument.is_secret && !parameter.no_echo {
        let message = format!("the parameter {} is given a secret but is not NoEcho", quoted(name));
        let help = "CloudFormation would show the value. Declare it with `NoEcho: true`.";
        return Some(argument.at.error(message).with_help(help));
    }
    let text = argument.text.as_deref().filter(|text| !text.contains(Home::UNKNOWN_ACCOUNT))?;
    let broken = parameter.refuses(text)?;
    let value =
        if parameter.no_echo { String::new() } else { format!(", but is {}", quoted(text)) };
    let problem = argument.at.error(format!("the parameter {} {broken}{value}", quoted(name)));
    let spellings = [text.nfc().collect::<String>(), text.nfd().collect()];
    if spellings.iter().any(|spelling| parameter.refuses(spelling).is_none()) {
        let help = "Its accents are encoded another way than the template's. Copy them from there.";
        return Some(problem.with_help(help));
    }
    Some(problem)
}

/// A parameter that `value` is made of, and that is given a secret.
fn secret_in<'a>(value: &'a Value, given: &Arguments<'_>) -> Option<&'a str> {
    Template::values_in(value).find(|name| given.get(name).is_some_and(|it| it.is_secret))
}

/// What `resource` passes to its nested stack, unless a function decides even the names.
fn passed_parameters(resource: &Resource) -> Option<Vec<(&str, &Value)>> {
    let passed = match resource.properties.get("Parameters") {
        _ if resource.properties.get(MACRO_CALL).is_some() => return None,
        None | Some(Value::Null) => return Some(Vec::new()),
        Some(passed) => passed.as_object()?,
    };
    let is_function = |name: &String| name == "Ref" || name.starts_with("Fn::");
    let members = passed.iter().map(|(name, value)| (name.as_str(), value));
    (!passed.keys().any(is_function)).then(|| members.collect())
}

pub(super) fn capability_for(resource: &Resource) -> Option<&'static str> {
    let has = |property| resource.properties.get(property).is_some();
    let name = match resource.kind.strip_prefix("AWS::")? {
        "IAM::AccessKey" | "IAM::Policy" | "IAM::UserToGroupAddition" => return Some(IAM),
        "IAM::Group" => "GroupName",
        "IAM::InstanceProfile" => "InstanceProfileName",
        "IAM::ManagedPolicy" => "ManagedPolicyName",
        "IAM::Role" => "RoleName",
        "IAM::User" => "UserName",
        "Serverless::Function" | "Serverless::StateMachine" => {
            return (!has("Role") && !has(MACRO_CALL)).then_some(IAM);
        }
        _ => return None,
    };
    Some(if has(name) { NAMED_IAM } else { IAM })
}
