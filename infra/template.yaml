AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: stackhook, serverless GitOps

Parameters:
  Forge: { Type: String, AllowedValues: [github, gitlab, gitea], Description: The kind of forge to serve }
  ForgeUrl:
    Type: String
    AllowedPattern: ^https?://\S+$
    ConstraintDescription: must be an address such as https://github.com
    Description: The forge's web root, with its path if it has one
  Repositories:
    Type: String
    MinLength: 1
    Description: The repositories to serve, as comma-separated globs such as acme/*
  ApplyPolicyArns:
    Type: String
    AllowedPattern: ^arn:[^,\s]+(,arn:[^,\s]+)*$
    ConstraintDescription: must be one or more ARNs of managed policies, separated by commas
    Description: Managed policies that say what an apply may do. Whoever can merge can do all of it
  InstallationName:
    Type: String
    Default: stackhook
    AllowedPattern: ^[a-z][a-z0-9-]{0,31}$
    ConstraintDescription: must be a lowercase letter, then up to 31 of them, digits or -
    Description: Starts the names of statuses, and commands in comments. Two installations that serve one repository need different ones
  TargetAccounts:
    Type: String
    Default: ""
    AllowedPattern: ^\s*((\d{12}|\*)=[^,=\s]+\s*(,\s*(\d{12}|\*)=[^,=\s]+\s*)*)?$
    ConstraintDescription: must be pairs such as 111111111111=acme/infra, separated by commas
    Description: Which repositories may reach which other accounts, as comma-separated ACCOUNT=GLOB pairs
  PlanPolicyArns: { Type: String, Default: "", Description: More managed policies for plans and drift checks }
  ExtraSecretArns:
    Type: String
    Default: ""
    Description: Comma-separated ARN patterns of secrets that stacks may use, besides /stackhook/secrets/*
  ServiceRoleArns: { Type: String, Default: "", Description: Comma-separated ARN patterns of roles that stacks may name as their service role }
  TaskRoleArns: { Type: String, Default: "", Description: Comma-separated ARN patterns of roles that ECS tasks and services may use. Empty allows no ECS deployment }
  Trigger:
    Type: String
    AllowedValues: [webhook, polling]
    Default: webhook
    Description: With polling there is no public endpoint, and the forge is asked each minute
  GitHubAppId: { Type: String, Default: "", AllowedPattern: '^\S*$', Description: Set it to act as a GitHub App }
  ForgeTokenParameter:
    Type: String
    Default: /stackhook/system/forge-token
    AllowedPattern: ^/stackhook/system/[\w./-]+$
    Description: The SSM parameter with the forge's token, or a GitHub App's private key
  WebhookSecretParameter:
    Type: String
    Default: /stackhook/system/webhook-secret
    AllowedPattern: ^/stackhook/system/[\w./-]+$
    Description: The SSM parameter with the webhook's secrets, one per line
  ForgeCaParameter:
    Type: String
    Default: ""
    AllowedPattern: ^(/stackhook/system/[\w./-]+)?$
    Description: The SSM parameter with a private certificate authority, as PEM
  ForgeProxy: { Type: String, Default: "", Description: The URL of a proxy for calls to the forge }
  SubnetIds: { Type: String, Default: "", Description: Comma-separated subnets to place the functions in }
  SecurityGroupIds: { Type: String, Default: "", Description: Comma-separated security groups for those subnets }
  TemplateHosts: { Type: String, Default: "", Description: Comma-separated hosts that https:// templates may come from }
  TemplateBuckets:
    Type: String
    Default: ""
    AllowedPattern: ^([a-z0-9.-]+(,[a-z0-9.-]+)*)?$
    Description: Comma-separated names of buckets that s3:// templates may come from
  JobComputeType: { Type: String, Default: BUILD_GENERAL1_SMALL, Description: The size of a job's machine in CodeBuild }
  JobImageArns: { Type: String, Default: "", Description: Comma-separated ARN patterns of the private ECR repositories that jobs' images may come from }
  JobToolMirror: { Type: String, Default: "", Description: "The address that stands for https:// when a job fetches a tool" }
  MaxApplies: { Type: Number, Default: 60, MinValue: 1, Description: Applies at once per account and region }
  MaxPlans: { Type: Number, Default: 20, MinValue: 1, Description: Plans at once per account and region }
  OperationTimeoutMinutes: { Type: Number, Default: 180, MinValue: 1, Description: The deadline of one operation }
  DriftSchedule: { Type: String, Default: rate(24 hours), Description: When to scan for drift }
  CatchUpSchedule: { Type: String, Default: "", Description: "When to look for missed events. Default: every 5 minutes, or each minute when polling" }
  AlarmTopicArn: { Type: String, Default: "", Description: An SNS topic to tell when an alarm goes off }
  SlackUrlParameter:
    Type: String
    Default: ""
    AllowedPattern: ^(/stackhook/system/[\w./-]+)?$
    Description: The SSM parameter with a Slack-compatible URL, to tell of failures, drift and waits
  CreateDashboard:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
    Description: Whether to create a CloudWatch dashboard. Past an account's three free ones, it costs $3 a month
  ConsoleClientId:
    Type: String
    Default: ""
    AllowedPattern: ^[\w.-]*$
    Description: The client id of an OAuth application on the forge. Set it to turn the web console on
  ConsoleSecretParameter:
    Type: String
    Default: /stackhook/system/console-secret
    AllowedPattern: ^/stackhook/system/[\w./-]+$
    Description: The SSM parameter with that application's client secret
  ConsoleAddress:
    Type: String
    Default: ""
    AllowedPattern: ^((https://[\w.-]+|http://127\.0\.0\.1)(:\d+)?/?)?$
    ConstraintDescription: must be an address with no path, such as https://stackhook.example.com
    Description: Where people reach the console, if a domain of yours stands in front of it
  HistoryRetentionDays:
    Type: Number
    Default: 730
    MinValue: 35
    MaxValue: 36500
    Description: How long to keep the history, plans and tools' logs. What a live instance needs is always kept
  LogRetentionDays: { Type: Number, Default: 30, Description: How long to keep the functions' logs }
  Architecture: { Type: String, AllowedValues: [x86_64, arm64], Default: x86_64, Description: That of the machine that runs sam build }

Rules:
  VpcIsWhole:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - { Assert: !Not [!Equals [!Ref SecurityGroupIds, ""]], AssertDescription: SubnetIds needs SecurityGroupIds }
  AppIsOnGitHub:
    RuleCondition: !Not [!Equals [!Ref GitHubAppId, ""]]
    Assertions:
      - { Assert: !Equals [!Ref Forge, github], AssertDescription: GitHubAppId needs Forge=github }

Conditions:
  HasWebhook: !Equals [!Ref Trigger, webhook]
  HasCa: !Not [!Equals [!Ref ForgeCaParameter, ""]]
  InVpc: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
  HasTemplateBuckets: !Not [!Equals [!Ref TemplateBuckets, ""]]
  HasCatchUpSchedule: !Not [!Equals [!Ref CatchUpSchedule, ""]]
  HasSlack: !Not [!Equals [!Ref SlackUrlParameter, ""]]
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]
  HasConsole: !Not [!Equals [!Ref ConsoleClientId, ""]]
  HasConsoleAddress: !Not [!Equals [!Ref ConsoleAddress, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: 1024
    # A lease outlasts this, so a longer one slows recovery from a crash.
    Timeout: 120
    # Work advances by messages that the functions send to each other.
    RecursiveLoop: Allow
    LoggingConfig: { LogGroup: !Ref Logs }
    VpcConfig:
      SubnetIds: !If [InVpc, !Split [",", !Ref SubnetIds], []]
      SecurityGroupIds: !If [InVpc, !Split [",", !Ref SecurityGroupIds], []]
    Environment:
      Variables:
        STACKHOOK_STACK: !Ref AWS::StackName
        STACKHOOK_NAME: !Ref InstallationName
        STACKHOOK_TARGET_ACCOUNTS: !Ref TargetAccounts
        STACKHOOK_EVENTS_QUEUE: !Ref EventsQueue

Resources:
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
      TimeToLiveSpecification: { AttributeName: expires_at, Enabled: true }
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
        - { AttributeName: due_shard, AttributeType: S }
        - { AttributeName: due_at, AttributeType: "N" }
      KeySchema: [{ AttributeName: pk, KeyType: HASH }, { AttributeName: sk, KeyType: RANGE }]
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema: [{ AttributeName: due_shard, KeyType: HASH }, { AttributeName: due_at, KeyType: RANGE }]
          Projection: { ProjectionType: KEYS_ONLY }

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VersioningConfiguration: { Status: Enabled }
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ ServerSideEncryptionByDefault: { SSEAlgorithm: AES256 } }]
      PublicAccessBlockConfiguration:
        { BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true }
      # Only what can be made again, or is only read by people, expires. Sources, records and
      # applied artifacts stay, because an instance may live unchanged for years.
      LifecycleConfiguration:
        Rules:
          - { Id: cache, Status: Enabled, Prefix: cache/, ExpirationInDays: 90 }
          - { Id: plan-artifacts, Status: Enabled, Prefix: artifacts/plan/, ExpirationInDays: 30 }
          - { Id: plan-builds, Status: Enabled, Prefix: builds/plan/, ExpirationInDays: 30 }
          - { Id: job-cache, Status: Enabled, Prefix: jobs/cache/, ExpirationInDays: 30 }
          - { Id: plan-jobs, Status: Enabled, Prefix: jobs/plan/runs/, ExpirationInDays: 3, NoncurrentVersionExpiration: { NoncurrentDays: 1 } }
          - { Id: apply-jobs, Status: Enabled, Prefix: jobs/apply/runs/, ExpirationInDays: 3, NoncurrentVersionExpiration: { NoncurrentDays: 1 } }
          - { Id: history, Status: Enabled, Prefix: history/, ExpirationInDays: !Ref HistoryRetentionDays }
          - { Id: applies, Status: Enabled, Prefix: applies/, ExpirationInDays: !Ref HistoryRetentionDays }
          - { Id: plans, Status: Enabled, Prefix: plans/, ExpirationInDays: !Ref HistoryRetentionDays }
          - { Id: reports, Status: Enabled, Prefix: reports/, ExpirationInDays: !Ref HistoryRetentionDays }
          - Id: leftovers
            Status: Enabled
            # Longer than the table's 35 days of recovery, so a restored table finds its objects.
            NoncurrentVersionExpiration: { NoncurrentDays: 40 }
            ExpiredObjectDeleteMarker: true
            AbortIncompleteMultipartUpload: { DaysAfterInitiation: 1 }

  Logs:
    Type: AWS::Logs::LogGroup
    Properties: { LogGroupName: !Sub "/stackhook/${AWS::StackName}", RetentionInDays: !Ref LogRetentionDays }

  Notifications: { Type: AWS::SNS::Topic }

  # A queue hides a message for six times the functions' time-out, as AWS advises.
  EventsQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 720
      RedrivePolicy: { deadLetterTargetArn: !GetAtt EventsDeadLetters.Arn, maxReceiveCount: 5 }
  PlansQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 720
      RedrivePolicy: { deadLetterTargetArn: !GetAtt PlansDeadLetters.Arn, maxReceiveCount: 5 }
  AppliesQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 720
      RedrivePolicy: { deadLetterTargetArn: !GetAtt AppliesDeadLetters.Arn, maxReceiveCount: 5 }
  EventsDeadLetters: { Type: AWS::SQS::Queue, Properties: { MessageRetentionPeriod: 1209600 } }
  PlansDeadLetters: { Type: AWS::SQS::Queue, Properties: { MessageRetentionPeriod: 1209600 } }
  AppliesDeadLetters: { Type: AWS::SQS::Queue, Properties: { MessageRetentionPeriod: 1209600 } }

  FunctionRoles:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: function-roles.yaml
      Parameters:
        Installation: !Ref AWS::StackName
        TableArn: !GetAtt Table.Arn
        BucketArn: !GetAtt Bucket.Arn
        EventsQueueArn: !GetAtt EventsQueue.Arn
        PlansQueueArn: !GetAtt PlansQueue.Arn
        AppliesQueueArn: !GetAtt AppliesQueue.Arn
        Trigger: !Ref Trigger
        WebhookSecretParameter: !Ref WebhookSecretParameter
        ForgeTokenParameter: !Ref ForgeTokenParameter
        ForgeCaParameter: !If [HasCa, !Ref ForgeCaParameter, !Ref ForgeTokenParameter]
        SlackUrlParameter: !If [HasSlack, !Ref SlackUrlParameter, !Ref ForgeTokenParameter]
        ConsoleSecretParameter: !If [HasConsole, !Ref ConsoleSecretParameter, ""]
        ConsoleCaParameter: !If [HasCa, !Ref ForgeCaParameter, !Ref ConsoleSecretParameter]
        TopicArn: !Ref Notifications
        TemplateBuckets: !Ref TemplateBuckets
        InVpc: !If [InVpc, "true", "false"]

  TargetRoles:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: target.yaml
      Parameters:
        InstallationStack: !Ref AWS::StackName
        InstallationAccount: !Ref AWS::AccountId
        TableArn: !GetAtt Table.Arn
        BucketArn: !GetAtt Bucket.Arn
        QueueArns: !Sub "${EventsQueue.Arn},${PlansQueue.Arn},${AppliesQueue.Arn},${EventsDeadLetters.Arn},${PlansDeadLetters.Arn},${AppliesDeadLetters.Arn}"
        PlannerRoleArn: !GetAtt FunctionRoles.Outputs.PlannerRoleArn
        ApplierRoleArn: !GetAtt FunctionRoles.Outputs.ApplierRoleArn
        ApplyPolicyArns: !Ref ApplyPolicyArns
        PlanPolicyArns: !Ref PlanPolicyArns
        ExtraSecretArns: !Ref ExtraSecretArns
        ServiceRoleArns: !Ref ServiceRoleArns
        TaskRoleArns: !Ref TaskRoleArns
        TemplateBuckets: !Ref TemplateBuckets

  Jobs:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: jobs.yaml
      Parameters:
        Installation: !Ref AWS::StackName
        BucketName: !Ref Bucket
        PlannerRoleArn: !GetAtt FunctionRoles.Outputs.PlannerRoleArn
        ApplierRoleArn: !GetAtt FunctionRoles.Outputs.ApplierRoleArn
        PlanRoleArn: !GetAtt TargetRoles.Outputs.PlanRoleArn
        ApplyRoleArn: !GetAtt TargetRoles.Outputs.ApplyRoleArn
        Architecture: !Ref Architecture
        ComputeType: !Ref JobComputeType
        ImageArns: !Ref JobImageArns
        ToolMirror: !Ref JobToolMirror
        LogRetentionDays: !Ref LogRetentionDays

  Webhook:
    Type: AWS::Serverless::Function
    Condition: HasWebhook
    Metadata: { BuildMethod: makefile }
    Properties:
      FunctionName: !Sub "${AWS::StackName}-webhook"
      CodeUri: .
      Role: !GetAtt FunctionRoles.Outputs.WebhookRoleArn
      MemorySize: 256
      Timeout: 10
      # Forges cannot sign AWS requests. The function checks the forge's own signature.
      FunctionUrlConfig: { AuthType: NONE }
      Environment:
        Variables:
          STACKHOOK_FORGE: !Ref Forge
          STACKHOOK_REPOSITORIES: !Ref Repositories
          STACKHOOK_WEBHOOK_SECRET_PARAMETER: !Ref WebhookSecretParameter

  Dispatch:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile }
    Properties:
      FunctionName: !Sub "${AWS::StackName}-dispatch"
      CodeUri: .
      Role: !GetAtt FunctionRoles.Outputs.DispatchRoleArn
      Environment:
        Variables:
          STACKHOOK_TABLE: !Ref Table
          STACKHOOK_BUCKET: !Ref Bucket
          STACKHOOK_PLANS_QUEUE: !Ref PlansQueue
          STACKHOOK_APPLIES_QUEUE: !Ref AppliesQueue
          STACKHOOK_ACCOUNT: !Ref AWS::AccountId
          STACKHOOK_REPOSITORIES: !Ref Repositories
          STACKHOOK_FORGE: !Ref Forge
          STACKHOOK_FORGE_URL: !Ref ForgeUrl
          STACKHOOK_FORGE_TOKEN_PARAMETER: !Ref ForgeTokenParameter
          STACKHOOK_GITHUB_APP_ID: !Ref GitHubAppId
          STACKHOOK_FORGE_CA_PARAMETER: !Ref ForgeCaParameter
          STACKHOOK_FORGE_PROXY: !Ref ForgeProxy
          STACKHOOK_CONSOLE_ADDRESS: !If [HasConsole, !If [HasConsoleAddress, !Ref ConsoleAddress, !GetAtt ConsoleUrl.FunctionUrl], ""]
          STACKHOOK_TOPIC: !Ref Notifications
          STACKHOOK_SLACK_URL_PARAMETER: !Ref SlackUrlParameter
          STACKHOOK_TEMPLATE_HOSTS: !Sub
            - ${TemplateHosts}${Buckets}
            - Buckets: !If [HasTemplateBuckets, !Join [",s3://", !Split [",", !Sub ",${TemplateBuckets}"]], ""]
          STACKHOOK_MAX_APPLIES: !Ref MaxApplies
          STACKHOOK_MAX_PLANS: !Ref MaxPlans
          STACKHOOK_OPERATION_TIMEOUT_MINUTES: !Ref OperationTimeoutMinutes
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt EventsQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 10 }

  Planner:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile }
    Properties:
      FunctionName: !Sub "${AWS::StackName}-planner"
      CodeUri: .
      Role: !GetAtt FunctionRoles.Outputs.PlannerRoleArn
      Environment:
        Variables:
          STACKHOOK_TABLE: !Ref Table
          STACKHOOK_BUCKET: !Ref Bucket
          STACKHOOK_PLANS_QUEUE: !Ref PlansQueue
          STACKHOOK_ACCOUNT: !Ref AWS::AccountId
          STACKHOOK_TARGET_ROLE: !GetAtt TargetRoles.Outputs.PlanRoleArn
          STACKHOOK_JOB_PROJECT: !GetAtt Jobs.Outputs.PlanProject
          STACKHOOK_JOB_STORE_ROLE: !GetAtt Jobs.Outputs.PlanStoreRoleArn
          STACKHOOK_TEMPLATE_HOSTS: !Sub
            - ${TemplateHosts}${Buckets}
            - Buckets: !If [HasTemplateBuckets, !Join [",s3://", !Split [",", !Sub ",${TemplateBuckets}"]], ""]
          STACKHOOK_OPERATION_TIMEOUT_MINUTES: !Ref OperationTimeoutMinutes
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt PlansQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 10 }

  Applier:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile }
    Properties:
      FunctionName: !Sub "${AWS::StackName}-applier"
      CodeUri: .
      Role: !GetAtt FunctionRoles.Outputs.ApplierRoleArn
      Environment:
        Variables:
          STACKHOOK_TABLE: !Ref Table
          STACKHOOK_BUCKET: !Ref Bucket
          STACKHOOK_APPLIES_QUEUE: !Ref AppliesQueue
          STACKHOOK_ACCOUNT: !Ref AWS::AccountId
          STACKHOOK_TARGET_ROLE: !GetAtt TargetRoles.Outputs.ApplyRoleArn
          STACKHOOK_JOB_PROJECT: !GetAtt Jobs.Outputs.ApplyProject
          STACKHOOK_JOB_STORE_ROLE: !GetAtt Jobs.Outputs.ApplyStoreRoleArn
          STACKHOOK_TEMPLATE_HOSTS: !Sub
            - ${TemplateHosts}${Buckets}
            - Buckets: !If [HasTemplateBuckets, !Join [",s3://", !Split [",", !Sub ",${TemplateBuckets}"]], ""]
          STACKHOOK_OPERATION_TIMEOUT_MINUTES: !Ref OperationTimeoutMinutes
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt AppliesQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: 10 }

  Scheduler:
    Type: AWS::Serverless::Function
    Metadata: { BuildMethod: makefile }
    Properties:
      FunctionName: !Sub "${AWS::StackName}-scheduler"
      CodeUri: .
      Role: !GetAtt FunctionRoles.Outputs.SchedulerRoleArn
      MemorySize: 256
      Timeout: 50
      Environment:
        Variables:
          STACKHOOK_TABLE: !Ref Table
          STACKHOOK_BUCKET: !Ref Bucket
          STACKHOOK_PLANS_QUEUE: !Ref PlansQueue
          STACKHOOK_APPLIES_QUEUE: !Ref AppliesQueue
      Events:
        Sweep:
          Type: Schedule
          Properties: { Name: !Sub "${AWS::StackName}-sweep", Input: '{"task":"sweep"}', Schedule: rate(1 minute) }
        Drift:
          Type: Schedule
          Properties: { Name: !Sub "${AWS::StackName}-drift", Input: '{"task":"drift"}', Schedule: !Ref DriftSchedule }
        CatchUp:
          Type: Schedule
          Properties:
            Name: !Sub "${AWS::StackName}-catch-up"
            Input: '{"task":"catch_up"}'
            Schedule: !If [HasCatchUpSchedule, !Ref CatchUpSchedule, !If [HasWebhook, rate(5 minutes), rate(1 minute)]]

  Console:
    Type: AWS::Serverless::Function
    Condition: HasConsole
    Metadata: { BuildMethod: makefile }
    Properties:
      FunctionName: !Sub "${AWS::StackName}-console"
      CodeUri: .
      Role: !GetAtt FunctionRoles.Outputs.ConsoleRoleArn
      # The size that gets a whole processor.
      MemorySize: 1769
      Timeout: 30
      # Browsers cannot sign AWS requests. People sign in through the forge.
      FunctionUrlConfig: { AuthType: NONE }
      Environment:
        Variables:
          STACKHOOK_TABLE: !Ref Table
          STACKHOOK_BUCKET: !Ref Bucket
          STACKHOOK_REPOSITORIES: !Ref Repositories
          STACKHOOK_FORGE: !Ref Forge
          STACKHOOK_FORGE_URL: !Ref ForgeUrl
          STACKHOOK_FORGE_CA_PARAMETER: !Ref ForgeCaParameter
          STACKHOOK_FORGE_PROXY: !Ref ForgeProxy
          STACKHOOK_CONSOLE_CLIENT_ID: !Ref ConsoleClientId
          STACKHOOK_CONSOLE_SECRET_PARAMETER: !Ref ConsoleSecretParameter
          STACKHOOK_CONSOLE_ADDRESS: !Ref ConsoleAddress

  EventsDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Dispatch gave up on a message. The log has the cause
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt EventsDeadLetters.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  PlansDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The planner gave up on a message. The log has the cause
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt PlansDeadLetters.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  AppliesDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The applier gave up on a message. The log has the cause
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt AppliesDeadLetters.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  SchedulerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The scheduler fails, so lost work is not picked up again
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Scheduler }]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  ForgeRefusedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The forge refuses the token. The log names the missing permission
      Namespace: stackhook
      MetricName: ForgeRefused
      Dimensions: [{ Name: Installation, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  UnreadableAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A stored record cannot be read, so its run stands still. The log names it
      Namespace: stackhook
      MetricName: Unreadable
      Dimensions: [{ Name: Installation, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  NotDeliveredAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Notifications do not reach the topic or Slack. The log has the cause
      Namespace: stackhook
      MetricName: NotDelivered
      Dimensions: [{ Name: Installation, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
          {"widgets": [
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Applies", "region": "${AWS::Region}", "stat": "SampleCount", "metrics": [
              ["stackhook", "ApplySeconds", "Installation", "${AWS::StackName}", {"label": "ended"}],
              ["stackhook", "FailedApplySeconds", "Installation", "${AWS::StackName}", {"label": "failed"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Seconds of an apply", "region": "${AWS::Region}", "stat": "p50", "metrics": [
              ["stackhook", "ApplySeconds", "Installation", "${AWS::StackName}", {"label": "median"}],
              ["stackhook", "ApplySeconds", "Installation", "${AWS::StackName}", {"stat": "Maximum", "label": "longest"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Trouble", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["stackhook", "Drifted", "Installation", "${AWS::StackName}"],
              ["stackhook", "ForgeRefused", "Installation", "${AWS::StackName}"],
              ["stackhook", "Unreadable", "Installation", "${AWS::StackName}"],
              ["stackhook", "NotDelivered", "Installation", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Age of the oldest message", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${EventsQueue.QueueName}", {"label": "events"}],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${PlansQueue.QueueName}", {"label": "plans"}],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${AppliesQueue.QueueName}", {"label": "applies"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Dead letters", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${EventsDeadLetters.QueueName}", {"label": "events"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${PlansDeadLetters.QueueName}", {"label": "plans"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AppliesDeadLetters.QueueName}", {"label": "applies"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-webhook"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-dispatch"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-planner"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-applier"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-scheduler"]]}},
            {"type": "log", "width": 24, "height": 8, "properties": {"title": "Latest errors", "region": "${AWS::Region}",
              "query": "SOURCE '${Logs}' | filter level = 'ERROR' | fields @timestamp, message, error | sort @timestamp desc | limit 50"}}
          ]}

Outputs:
  WebhookUrl: { Condition: HasWebhook, Description: Where the forge sends its events, Value: !GetAtt WebhookUrl.FunctionUrl }
  ConsoleUrl: { Condition: HasConsole, Description: The console's own address, Value: !GetAtt ConsoleUrl.FunctionUrl }
  TableName: { Value: !Ref Table }
  BucketName: { Value: !Ref Bucket }
  EventsQueueUrl: { Value: !Ref EventsQueue }
  PlansQueueUrl: { Value: !Ref PlansQueue }
  AppliesQueueUrl: { Value: !Ref AppliesQueue }
  NotificationTopicArn: { Description: "Subscribe to it for failures, drift and waits", Value: !Ref Notifications }
  EventsDeadLettersUrl: { Value: !Ref EventsDeadLetters }
  PlansDeadLettersUrl: { Value: !Ref PlansDeadLetters }
  AppliesDeadLettersUrl: { Value: !Ref AppliesDeadLetters }
  PlannerRoleArn: { Description: For target.yaml in other accounts, Value: !GetAtt FunctionRoles.Outputs.PlannerRoleArn }
  ApplierRoleArn: { Description: For target.yaml in other accounts, Value: !GetAtt FunctionRoles.Outputs.ApplierRoleArn }
  PlanRoleArn: { Description: Plans and drift checks reach targets as this role, Value: !GetAtt TargetRoles.Outputs.PlanRoleArn }
  ApplyRoleArn: { Description: Applies reach targets as this role, Value: !GetAtt TargetRoles.Outputs.ApplyRoleArn }
  PlanBuildRoleArn: { Description: For network.yaml, Value: !GetAtt Jobs.Outputs.PlanBuildRoleArn }
  ApplyBuildRoleArn: { Description: For network.yaml, Value: !GetAtt Jobs.Outputs.ApplyBuildRoleArn }
