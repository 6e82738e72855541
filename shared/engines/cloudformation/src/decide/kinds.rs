//! What is known about resource types.

use stackhook_domain::plan::Data;

/// Without `AWS::`.
const HOLD_DATA: &[&str] = &[
    "Backup::BackupVault",
    "CloudFormation::Stack",
    "CodeCommit::Repository",
    "Cognito::UserPool",
    "DocDB::DBCluster",
    "DocDB::DBInstance",
    "DynamoDB::GlobalTable",
    "DynamoDB::Table",
    "EC2::Instance",
    "EC2::Volume",
    "ECR::Repository",
    "EFS::FileSystem",
    "EMR::Cluster",
    "ElastiCache::CacheCluster",
    "ElastiCache::ReplicationGroup",
    "ElastiCache::ServerlessCache",
    "Elasticsearch::Domain",
    "FSx::FileSystem",
    "KMS::Key",
    "Kinesis::Stream",
    "Logs::LogGroup",
    "MSK::Cluster",
    "MemoryDB::Cluster",
    "Neptune::DBCluster",
    "Neptune::DBInstance",
    "OpenSearchServerless::Collection",
    "OpenSearchService::Domain",
    "Organizations::Account",
    "QLDB::Ledger",
    "RDS::DBCluster",
    "RDS::DBInstance",
    "Redshift::Cluster",
    "RedshiftServerless::Namespace",
    "Route53::HostedZone",
    "S3::Bucket",
    "SDB::Domain",
    "SQS::Queue",
    "SecretsManager::Secret",
    "Serverless::Application",
    "Serverless::SimpleTable",
    "Timestream::Table",
];

/// Beginnings of the types that say who may do or reach what, without `AWS::`.
const GRANT_ACCESS: &[&str] = &[
    "EC2::NetworkAcl",
    "EC2::SecurityGroup",
    "IAM::",
    "Lambda::LayerVersionPermission",
    "Lambda::Permission",
    "Organizations::Policy",
    "RDS::DBSecurityGroup",
    "S3::BucketPolicy",
    "SNS::TopicInlinePolicy",
    "SNS::TopicPolicy",
    "SQS::QueueInlinePolicy",
    "SQS::QueuePolicy",
    "SSO::",
    "SecretsManager::ResourcePolicy",
];

/// What becomes of a resource that goes, under `policy`: a `DeletionPolicy`, an
/// `UpdateReplacePolicy` or a change set's `PolicyAction`. With none, it is deleted.
pub(super) fn fate(kind: &str, policy: Option<&str>) -> Option<Data> {
    match policy.unwrap_or_default() {
        policy if policy.contains("Retain") => Some(Data::Retained),
        policy if policy.contains("Snapshot") => Some(Data::Snapshot),
        _ => HOLD_DATA.contains(&short(kind)).then_some(Data::Lost),
    }
}

pub(super) fn grants_access(kind: &str) -> bool {
    GRANT_ACCESS.iter().any(|start| short(kind).starts_with(start))
}

pub(super) fn is_stack(kind: &str) -> bool {
    matches!(short(kind), "CloudFormation::Stack" | "Serverless::Application")
}

/// Whether a function of the user's decides what an update does.
pub(super) fn is_custom(kind: &str) -> bool {
    kind.starts_with("Custom::") || short(kind) == "CloudFormation::CustomResource"
}

fn short(kind: &str) -> &str {
    kind.strip_prefix("AWS::").unwrap_or_default()
}
