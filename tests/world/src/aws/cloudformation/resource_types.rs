//! Which properties replace a resource, from the create-only properties in AWS's resource schemas.

use serde_json::json;

pub(super) const NESTED_STACK: &str = "AWS::CloudFormation::Stack";

struct Schema {
    kind: &'static str,
    /// The property that gives it a custom name.
    name: &'static str,
    always: &'static [&'static str],
    sometimes: &'static [&'static str],
}

const fn schema(
    kind: &'static str,
    name: &'static str,
    always: &'static [&'static str],
    sometimes: &'static [&'static str],
) -> Schema {
    Schema { kind, name, always, sometimes }
}

const SCHEMAS: [Schema; 18] = [
    schema(NESTED_STACK, "", &[], &[]),
    schema("AWS::DynamoDB::Table", "TableName", &["ImportSourceSpecification"], &["KeySchema"]),
    schema("AWS::EC2::SecurityGroup", "GroupName", &["GroupDescription", "VpcId"], &[]),
    schema("AWS::ECR::Repository", "RepositoryName", &["EncryptionConfiguration"], &[]),
    schema("AWS::Events::Rule", "Name", &[], &["EventBusName"]),
    schema("AWS::IAM::ManagedPolicy", "ManagedPolicyName", &["Description", "Path"], &[]),
    schema("AWS::IAM::Policy", "", &[], &[]),
    schema("AWS::IAM::Role", "RoleName", &["Path"], &[]),
    schema("AWS::Kinesis::Stream", "Name", &[], &[]),
    schema("AWS::KMS::Key", "", &[], &[]),
    schema(
        "AWS::Lambda::Function",
        "FunctionName",
        &["PackageType", "TenancyConfig"],
        &["DurableConfig"],
    ),
    schema("AWS::Logs::LogGroup", "LogGroupName", &[], &[]),
    schema("AWS::S3::Bucket", "BucketName", &["BucketNamePrefix", "BucketNamespace"], &[]),
    schema("AWS::S3::BucketPolicy", "", &["Bucket"], &[]),
    schema("AWS::SecretsManager::Secret", "Name", &[], &[]),
    schema("AWS::SNS::Topic", "TopicName", &["FifoTopic"], &[]),
    schema("AWS::SQS::Queue", "QueueName", &["FifoQueue"], &[]),
    schema("AWS::SSM::Parameter", "Name", &[], &[]),
];

/// A change's `RequiresRecreation`, if the type is one of those known here.
pub(super) fn recreation(kind: &str, property: &str) -> Option<&'static str> {
    let schema = SCHEMAS.iter().find(|schema| schema.kind == kind)?;
    Some(if property == schema.name || schema.always.contains(&property) {
        "Always"
    } else if schema.sometimes.contains(&property) {
        "Conditionally"
    } else {
        "Never"
    })
}

/// The part of a type's schema that tells what replaces it, as `DescribeType` words it.
pub(super) fn schema_document(kind: &str) -> Option<String> {
    let schema = SCHEMAS.iter().find(|schema| schema.kind == kind)?;
    let pointers = |names: &[&str]| {
        names
            .iter()
            .filter(|name| !name.is_empty())
            .map(|name| format!("/properties/{name}"))
            .collect::<Vec<_>>()
    };
    let document = json!({
        "typeName": kind,
        "createOnlyProperties": pointers(&[&[schema.name], schema.always].concat()),
        "conditionalCreateOnlyProperties": pointers(schema.sometimes),
    });
    Some(document.to_string())
}

/// The property that gives a resource of this type a custom name.
pub(super) fn name_property(kind: &str) -> Option<&'static str> {
    SCHEMAS.iter().find(|schema| schema.kind == kind).map(|schema| schema.name)
}
