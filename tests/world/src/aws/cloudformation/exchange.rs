//! One request about one stack, from the checks that all share to the handler of its action.

use super::emulator::{As, Emulator, Outcome, Refusal};
use super::form::Form;
use super::paging;
use super::record::Record;
use super::resource_types::schema_document;
use super::rules::StackRules;
use super::xml::Xml;

/// AWS leaves these out where the emulator sends them empty.
const OMITTED_IF_EMPTY: [&str; 6] = [
    "Description",
    "Outputs",
    "PhysicalResourceId",
    "ResourceStatusReason",
    "StackStatusReason",
    "StatusReason",
];

pub(super) struct Exchange<'a> {
    pub emulator: Emulator<'a>,
    pub record: &'a mut Record,
    pub rules: StackRules,
    pub request: Form,
    /// The stack's name, also when the request gives its id or only a change set's.
    pub name: String,
    /// Python's tools build template addresses from their endpoint, which here is the proxy.
    pub own_endpoint: Option<String>,
    /// The emulator has judged the caller's right to this call.
    pub authorised: bool,
}

impl Exchange<'_> {
    pub(super) async fn run(&mut self) -> Outcome {
        match self.dispatch().await {
            Ok(mut result) => {
                result.prune(&OMITTED_IF_EMPTY);
                paging::cut(result, &self.request, &self.rules)
            }
            // A caller without the right learns nothing else.
            Err(refusal) => self.authorise().await.and(Err(refusal)),
        }
    }

    async fn dispatch(&mut self) -> Outcome {
        for field in ["ClientToken", "ClientRequestToken"]
            .into_iter()
            .filter(|field| self.request.has(field))
        {
            check_name(field, self.request.get(field), "[a-zA-Z0-9]", char::is_ascii_alphanumeric)?;
        }
        self.finish_due().await?;
        match self.request.get("Action") {
            "CreateChangeSet" => self.create_change_set().await,
            "DescribeChangeSet" => self.describe_change_set().await,
            "ExecuteChangeSet" => self.execute_change_set().await,
            "DeleteChangeSet" => self.delete_change_set().await,
            "ListChangeSets" => self.list_change_sets().await,
            "DescribeEvents" => self.describe_events().await,
            "GetTemplate" => self.get_template().await,
            "CreateStack" => self.create_stack().await,
            "UpdateStack" => self.update_stack().await,
            "DeleteStack" => self.delete_stack().await,
            "CancelUpdateStack" | "ContinueUpdateRollback" | "RollbackStack" => {
                self.roll_back().await
            }
            "DescribeStacks" if !self.name.is_empty() => self.describe_stack().await,
            "DescribeStackEvents" => self.describe_stack_events().await,
            "DetectStackDrift" | "DetectStackResourceDrift" => self.detect_drift().await,
            "DescribeStackDriftDetectionStatus" => self.describe_detection().await,
            "DescribeType" => self.describe_type().await,
            "GetTemplateSummary" | "ValidateTemplate" if !self.request.has("StackName") => {
                let (request, _) = self.with_readable_template().await?;
                self.forward(&request).await
            }
            _ => {
                if self.request.has("StackName") {
                    self.existing_stack().await?;
                }
                self.pass_on().await
            }
        }
    }

    async fn describe_type(&mut self) -> Outcome {
        self.authorise().await?;
        let kind = self.request.get("TypeName");
        let unknown = || Refusal {
            status: 404,
            ..Refusal::new("TypeNotFoundException", format!("The type '{kind}' cannot be found."))
        };
        let schema = schema_document(kind).ok_or_else(unknown)?;
        Ok(Xml::fields("", [("Type", "RESOURCE"), ("TypeName", kind), ("Schema", &schema)]))
    }

    /// Makes a call with the caller's rights. A list comes back whole.
    pub(super) async fn forward(&mut self, request: &Form) -> Outcome {
        self.authorised = true;
        match paging::list_of(request.get("Action")).filter(|list| *list != "Changes") {
            Some(list) => Ok(Xml::node(
                "",
                [Xml::node(list, self.emulator.list(As::Caller, request.clone(), list).await?)],
            )),
            None => self.emulator.call(As::Caller, request).await,
        }
    }

    /// Forwards the request as it came.
    pub(super) async fn pass_on(&mut self) -> Outcome {
        self.forward(&self.request.clone()).await
    }

    /// Has the emulator judge a call that the stand-in answers itself.
    pub(super) async fn authorise(&mut self) -> Outcome<()> {
        if std::mem::replace(&mut self.authorised, true) {
            Ok(())
        } else {
            self.authorise_on(&self.name).await
        }
    }

    /// Sends the action in a form that passes or fails IAM as the real call would, and then changes nothing.
    pub(super) async fn authorise_on(&self, resource: &str) -> Outcome<()> {
        if self.emulator.caller.token.is_none() {
            return Ok(());
        }
        let probe = Form::new(
            self.request.get("Action"),
            [("StackName", resource), ("ClientRequestToken", "_")],
        );
        match self.emulator.call(As::Caller, &probe).await {
            Err(refusal) if refusal.is_denial() => Err(refusal),
            _ => Ok(()),
        }
    }

    /// The stack as AWS would describe it. A deleted one is found only by its id.
    pub(super) async fn stack(&mut self) -> Outcome<Option<Xml>> {
        let named = Some(self.request.get("StackName"))
            .filter(|name| !name.is_empty())
            .unwrap_or(&self.name);
        let stack = self.emulator.stack(named).await?;
        if stack.is_none() && named == self.name {
            // It may have been deleted past the proxy.
            self.record.change_sets.clear();
        }
        Ok(stack.map(|stack| self.record.observe(stack)))
    }

    pub(super) async fn existing_stack(&mut self) -> Outcome {
        self.stack().await?.ok_or_else(|| Refusal::no_stack(&self.name))
    }

    /// Refuses a token that an earlier operation on the stack has used.
    pub(super) fn check_token_is_new(&self) -> Outcome<()> {
        let token = self.request.get("ClientRequestToken");
        if self.record.tokens.contains(token) {
            let message =
                format!("ClientRequestToken {token} is already in use by another operation.");
            return Err(Refusal::new("TokenAlreadyExistsException", message));
        }
        Ok(())
    }

    /// Notes that the request's operation has begun, and returns its token.
    pub(super) fn spend_token(&mut self) -> String {
        let token = self.request.get("ClientRequestToken").to_owned();
        self.record.tokens.extend(Some(token.clone()).filter(|token| !token.is_empty()));
        token
    }
}

/// Checks a name or token. The API model leaves the pattern off some of them.
pub(super) fn check_name(
    field: &str,
    name: &str,
    start: &str,
    may_start: fn(&char) -> bool,
) -> Outcome<()> {
    let well_formed = name.chars().next().is_some_and(|first| may_start(&first))
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
    let rule = match name.len() {
        129.. => "have length less than or equal to 128".to_owned(),
        _ if well_formed => return Ok(()),
        _ => format!("satisfy regular expression pattern: {start}[-a-zA-Z0-9]*"),
    };
    Err(Refusal::invalid(format!(
        "1 validation error detected: Value '{name}' at '{field}' failed to satisfy constraint: Member must {rule}"
    )))
}
