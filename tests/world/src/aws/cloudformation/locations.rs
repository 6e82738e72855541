//! Template addresses. AWS takes S3's real ones; the emulator reads any host, but only as `/bucket/key`.
//!
//! An address in a template is *redirected* by putting one that the emulator can read in front of it:
//! `https://standin.invalid/bucket/key#https://bucket.s3.eu-west-1.amazonaws.com/key`. The emulator
//! ignores the fragment, nothing connects to that host, and the original text is easily restored.

use std::collections::BTreeSet;

use bytes::Bytes;
use hyper::Method;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::emulator::{As, Emulator, Outcome, Refusal};
use super::template::{Template, at};

const REDIRECT: &str = "https://standin.invalid/";
const LARGEST_IN_S3: usize = 1_000_000;
/// Far beyond any real nesting: it only stops a template that nests itself.
pub(super) const DEEPEST_NESTING: usize = 10;

/// The `bucket/key` at one of S3's own addresses.
pub(super) fn object_at(url: &str) -> Option<String> {
    let (host, path) = url.strip_prefix("https://")?.split_once('/')?;
    let host =
        host.strip_suffix(".amazonaws.com").or_else(|| host.strip_suffix(".${AWS::URLSuffix}"))?;
    let path = percent_decode_str(path.split('?').next()?).decode_utf8().ok()?;
    let labels: Vec<_> = host.split('.').collect();
    let service = labels.iter().rposition(|label| *label == "s3" || label.starts_with("s3-"))?;
    Some(match labels.get(..service)? {
        [] => path.into_owned(),
        bucket => format!("{}/{path}", bucket.join(".")),
    })
}

/// A text as it was before its addresses were redirected.
pub(super) fn restore(text: &str) -> String {
    let mut pieces = text.split(REDIRECT);
    let first = pieces.next().unwrap_or_default();
    std::iter::once(first)
        .chain(pieces.map(|piece| piece.split_once('#').map_or(piece, |(_, rest)| rest)))
        .collect()
}

/// The addresses of nested templates, written out or as the pattern of an `Fn::Sub`.
fn nested_addresses(template: &Template) -> BTreeSet<&str> {
    let addresses = template.section("Resources").filter_map(|(_, resource)| {
        let property = match at(resource, "Type").as_str()? {
            "AWS::CloudFormation::Stack" => "TemplateURL",
            "AWS::Serverless::Application" => "Location",
            _ => return None,
        };
        let address = at(at(resource, "Properties"), property);
        let address = address.get("Fn::Sub").unwrap_or(address);
        address.get(0).unwrap_or(address).as_str()
    });
    addresses.collect()
}

impl Emulator<'_> {
    /// Reads a template with the caller's rights, as AWS does.
    pub(super) async fn read_template(&self, object: &str) -> Outcome<String> {
        let answer = self.s3(As::Caller, Method::GET, object, Bytes::new()).await?;
        match answer.status.as_u16() {
            200 if answer.body.len() > LARGEST_IN_S3 => Err(Refusal::invalid(format!(
                "Template may not exceed {LARGEST_IN_S3} bytes in size."
            ))),
            200 => Ok(answer.text().to_owned()),
            404 => Err(Refusal::invalid("S3 error: The specified key does not exist.")),
            _ => Err(Refusal::invalid("S3 error: Access Denied")),
        }
    }

    /// The template with every nested address redirected, at any depth.
    pub(super) async fn redirect_nested(
        &self,
        text: &str,
        template: &Template,
        depth: usize,
    ) -> Outcome<String> {
        let mut text = text.to_owned();
        for address in nested_addresses(template) {
            let Some(mut object) = object_at(address) else { continue };
            // A child that cannot be read is left to fail where AWS would fail it.
            if let Ok(child) = self.read_template(&object).await
                && let Ok(parsed) = Template::parse(&child)
                && depth < DEEPEST_NESTING
            {
                let redirected = Box::pin(self.redirect_nested(&child, &parsed, depth + 1)).await?;
                if redirected != child {
                    object = self.store(redirected).await?;
                }
            }
            text = prefix_whole(&text, address, &format!("{REDIRECT}{object}#"));
        }
        Ok(text)
    }

    /// An address at which the emulator finds this text.
    pub(super) async fn publish(&self, text: String) -> Outcome<String> {
        Ok(format!("{REDIRECT}{}", self.store(text).await?))
    }

    async fn store(&self, text: String) -> Outcome<String> {
        let bucket = format!("standin-templates-{}-{}", self.caller.account, self.region);
        let object = format!("{bucket}/{}", hex::encode(Sha256::digest(&text)));
        let location = match self.region.as_str() {
            "us-east-1" => String::new(),
            region => format!(
                "<CreateBucketConfiguration><LocationConstraint>{region}</LocationConstraint></CreateBucketConfiguration>"
            ),
        };
        self.s3(As::Administrator, Method::PUT, &bucket, location.into()).await?;
        self.s3(As::Administrator, Method::PUT, &object, text.into()).await?;
        Ok(object)
    }
}

/// Puts `prefix` before `address` wherever that is not just the start of a longer one.
fn prefix_whole(text: &str, address: &str, prefix: &str) -> String {
    let mut pieces = text.split(address);
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for rest in pieces {
        let whole =
            rest.chars().next().is_none_or(|next| next.is_whitespace() || "\"',}]".contains(next));
        result.extend([if whole { prefix } else { "" }, address, rest]);
    }
    result
}
