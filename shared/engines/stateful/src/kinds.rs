//! What is known about resource types, as Terraform (`aws_s3_bucket`) and Pulumi
//! (`aws:s3/bucket:Bucket`) name them.

use stackhook_domain::plan::Data;

/// How the types that hold data end, in [`normalised`] form. Any provider's count.
const HOLD_DATA: &[&str] = &[
    "awsinstance",
    "awsorganizationsaccount",
    "bigquerydataset",
    "bigquerytable",
    "bucket",
    "bucketv2",
    "cassandrakeyspace",
    "cloudformationstack",
    "cognitouserpool",
    "computeinstance",
    "cosmosdbaccount",
    "cryptokey",
    "database",
    "databaseinstance",
    "dbcluster",
    "dbinstance",
    "disk",
    "docdbclusterinstance",
    "dynamodbglobaltable",
    "dynamodbtable",
    "ec2instance",
    "elasticachecluster",
    "elasticachereplicationgroup",
    "elasticacheserverlesscache",
    "elasticsearchdomain",
    "emrcluster",
    "filesystem",
    "flexibleserver",
    "keyspacestable",
    "kinesisstream",
    "kmskey",
    "loggroup",
    "mskcluster",
    "namespace",
    "namespacev1",
    "neptunecluster",
    "opensearchdomain",
    "opensearchserverlesscollection",
    "persistentvolumeclaim",
    "persistentvolumeclaimv1",
    "rdscluster",
    "rdsinstance",
    "redshiftcluster",
    "repository",
    "resourcegroup",
    "route53zone",
    "secretsmanagersecret",
    "spannerinstance",
    "sqsqueue",
    "storageaccount",
    "timestreamwritetable",
    "vault",
    "virtualmachine",
    "volume",
];

/// Parts of the types that say who may do or reach what, in [`normalised`] form.
const GRANT_ACCESS: &[&str] = &[
    "awsiam",
    "awsssoadmin",
    "bucketacl",
    "bucketpolicy",
    "firewall",
    "iambinding",
    "iammember",
    "iampolicy",
    "lambdapermission",
    "networkacl",
    "organizationspolicy",
    "publicaccessblock",
    "queuepolicy",
    "roleassignment",
    "rolebinding",
    "secretpolicy",
    "securitygroup",
    "topicpolicy",
];

/// What becomes of the data in a resource that is destroyed. `snapshot` says that it is set to
/// take one first.
pub fn fate(kind: &str, snapshot: bool) -> Option<Data> {
    let kind = normalised(kind);
    let holds_data = HOLD_DATA.iter().any(|end| kind.ends_with(end));
    holds_data.then_some(if snapshot { Data::Snapshot } else { Data::Lost })
}

/// Whether the type changes who may do or reach what.
pub fn grants_access(kind: &str) -> bool {
    let kind = normalised(kind);
    GRANT_ACCESS.iter().any(|part| kind.contains(part))
}

/// Lower-case letters and digits, without the `/file` that repeats a Pulumi type's name.
fn normalised(kind: &str) -> String {
    let parts = kind.split(':').map(|part| part.split('/').next().unwrap_or(part));
    let characters = parts.flat_map(str::chars).filter(char::is_ascii_alphanumeric);
    characters.map(|c| c.to_ascii_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_a_type_are_known() {
        let holders = [
            "aws_db_instance",
            "aws:rds/instance:Instance",
            "aws_s3_bucket",
            "aws:s3/bucketV2:BucketV2",
            "aws:dynamodb/table:Table",
            "google_sql_database_instance",
            "kubernetes:core/v1:PersistentVolumeClaim",
        ];
        for kind in holders {
            assert_eq!(fate(kind, false), Some(Data::Lost), "{kind}");
        }
        for kind in ["aws_s3_bucket_policy", "aws_route_table", "terraform_data"] {
            assert_eq!(fate(kind, false), None, "{kind}");
        }
        assert_eq!(fate("aws_rds_cluster", true), Some(Data::Snapshot));
        assert!(grants_access("aws:iam/role:Role") && grants_access("aws_security_group_rule"));
        assert!(!grants_access("aws_sqs_queue"));
    }
}
