//! Small configs and templates that many tests start from.

/// One stack `queue`, physically `$REPO-queue`, from the template `queue.yaml`.
pub const CONFIG: &str = "\
version: 1
stacks:
  queue:
    cloudformation:
      name: $REPO-queue
      template: queue.yaml
";

/// A `VisibilityTimeout` that plans well and fails to apply.
pub const TOO_LONG: u32 = 999_999;

/// A config of independent stacks, each physically `$REPO-NAME`, from the template `NAME.yaml`.
pub fn config(stacks: &[&str]) -> String {
    let entry = |name| {
        format!(
            "  {name}:\n    cloudformation:\n      name: $REPO-{name}\n      template: {name}.yaml\n"
        )
    };
    format!("version: 1\nstacks:\n{}", stacks.iter().map(entry).collect::<String>())
}

/// A template of one resource, `Queue`, with this `VisibilityTimeout`.
pub fn queue(timeout: u32) -> String {
    format!(
        "\
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: {timeout}
Outputs:
  Url:
    Value: !Ref Queue
"
    )
}
