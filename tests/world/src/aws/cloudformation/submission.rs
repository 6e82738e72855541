//! The template and parameters that a request submits.

use super::emulator::{Outcome, Refusal};
use super::exchange::Exchange;
use super::form::Form;
use super::locations::{object_at, restore};
use super::record::Settings;
use super::template::{Template, text};
use super::xml::Xml;

const LARGEST_INLINE: usize = 51_200;

impl Exchange<'_> {
    /// The request with its template where the emulator can read it, and that template.
    pub(super) async fn with_readable_template(&self) -> Outcome<(Form, Template)> {
        let mut request = self.request.clone();
        let text = match (request.get("TemplateBody"), request.get("TemplateURL")) {
            ("", "") if request.flag("UsePreviousTemplate") => {
                let previous = [("StackName", self.name.as_str()), ("TemplateStage", "Original")];
                let previous = self.emulator.ask("GetTemplate", previous).await?;
                return Ok((request, parse(&restore(previous.get("TemplateBody")))?));
            }
            ("", "") => {
                return Err(Refusal::invalid(
                    "Either Template URL or Template Body must be specified.",
                ));
            }
            ("", url) => {
                let on_proxy = || Some(url.strip_prefix(self.own_endpoint.as_ref()?)?.to_owned());
                let object = object_at(url).or_else(on_proxy);
                let object = object
                    .ok_or_else(|| Refusal::invalid("TemplateURL must be a supported URL."))?;
                self.emulator.read_template(&object).await?
            }
            (body, "") if body.len() > LARGEST_INLINE => {
                return Err(Refusal::invalid(format!(
                    "1 validation error detected: Value at 'templateBody' failed to satisfy constraint: \
                     Member must have length less than or equal to {LARGEST_INLINE}"
                )));
            }
            (body, "") => body.to_owned(),
            _ => {
                return Err(Refusal::invalid(
                    "You cannot specify both TemplateBody and TemplateURL.",
                ));
            }
        };
        let template = parse(&text)?;
        let text = self.emulator.redirect_nested(&text, &template, 0).await?;
        request.remove("TemplateBody");
        request.remove("TemplateURL");
        if text.len() > LARGEST_INLINE {
            request.set("TemplateURL", self.emulator.publish(text).await?);
        } else {
            request.set("TemplateBody", text);
        }
        Ok((request, template))
    }

    /// Checks what the request would deploy over `stack`, and returns it with the settings that it brings.
    pub(super) async fn submission(
        &self,
        stack: Option<&Xml>,
    ) -> Outcome<(Form, Template, Settings)> {
        let (request, template) = self.with_readable_template().await?;
        if template.section("Resources").next().is_none() && template.transforms().is_empty() {
            return Err(Refusal::invalid(
                "Template format error: At least one Resources member must be defined.",
            ));
        }
        check_parameters(&request, &template, stack)?;

        let previous = stack.map(|_| self.record.settings.clone()).unwrap_or_default();
        let mut settings = previous.updated_by(&request);
        settings.shown.put(Xml::leaf("Description", template.description()));
        let given = request.members("Parameters");
        let ssm_typed = template.section("Parameters").filter(|(key, declared)| {
            text(declared, "Type").starts_with("AWS::SSM::Parameter::Value<")
                && !template.is_secret(key)
        });
        let names = ssm_typed.filter_map(|(key, declared)| {
            let name = match given.iter().find(|parameter| parameter.get("ParameterKey") == key) {
                Some(parameter) if parameter.flag("UsePreviousValue") => {
                    previous.ssm_names.get(key)?
                }
                Some(parameter) => parameter.get("ParameterValue"),
                None => text(declared, "Default"),
            };
            Some((key.clone(), name.to_owned()))
        });
        settings.ssm_names = names.collect();
        Ok((request, template, settings))
    }
}

fn parse(text: &str) -> Outcome<Template> {
    Template::parse(text)
        .map_err(|error| Refusal::invalid(format!("Template format error: {error}")))
}

fn check_parameters(request: &Form, template: &Template, stack: Option<&Xml>) -> Outcome<()> {
    let given = request.members("Parameters");
    let keys: Vec<_> = given.iter().map(|parameter| parameter.get("ParameterKey")).collect();
    let refuse = |keys: Vec<&str>, fault| match keys[..] {
        [] => Ok(()),
        _ => Err(Refusal::invalid(format!("Parameters: [{}] {fault}", keys.join(", ")))),
    };
    let undeclared = keys.iter().copied().filter(|key| template.entry("Parameters", key).is_null());
    refuse(undeclared.collect(), "do not exist in the template")?;
    let required =
        template.section("Parameters").filter(|(_, declared)| declared.get("Default").is_none());
    refuse(
        required.map(|(key, _)| key.as_str()).filter(|key| !keys.contains(key)).collect(),
        "must have values",
    )?;

    let previous = stack.map_or(&[][..], |stack| stack.members("Parameters"));
    for parameter in given.iter().filter(|parameter| parameter.flag("UsePreviousValue")) {
        let key = parameter.get("ParameterKey");
        let fault = if !parameter.get("ParameterValue").is_empty() {
            "and non empty value for a parameter"
        } else if previous.iter().all(|parameter| parameter.get("ParameterKey") != key) {
            "for a parameter key not in the previous template"
        } else {
            continue;
        };
        return Err(Refusal::invalid(format!(
            "Invalid input for parameter key {key}. Cannot specify usePreviousValue as true {fault}"
        )));
    }
    Ok(())
}
