AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  What stackhook needs where it deploys: a plan role and an apply role in each account, and a
  bucket for code in each region. See docs/accounts.md

Parameters:
  InstallationStack: { Type: String, Default: stackhook, Description: The name of the installation's stack }
  InstallationAccount:
    Type: String
    AllowedPattern: ^\d{12}$
    ConstraintDescription: must be 12 digits
    Description: The account that the installation is in. In that one, this stack makes only the bucket
  PlannerRoleArn: { Type: String, Default: "", Description: The installation's output of this name }
  ApplierRoleArn: { Type: String, Default: "", Description: The installation's output of this name }
  RolesRegion:
    Type: String
    Default: ""
    Description: If this stack goes to several regions of an account, the one where it makes the roles
  Repositories:
    Type: String
    Default: "*"
    AllowedPattern: ^[^,\sA-Z]+(,[^,\sA-Z]+)*$
    ConstraintDescription: must be lower-case patterns separated by commas, with no spaces
    Description: The repositories that this account lets in, as lower-case patterns such as acme/*
  ApplyPolicyArns: { Type: String, Default: "", Description: Comma-separated managed policies that say what an apply may do }
  PlanPolicyArns: { Type: String, Default: "", Description: More managed policies for plans and drift checks }
  ExtraSecretArns:
    Type: String
    Default: ""
    Description: Comma-separated ARN patterns of secrets that stacks may use, besides /stackhook/secrets/*
  ServiceRoleArns: { Type: String, Default: "", Description: Comma-separated ARN patterns of roles that stacks may name as their service role }
  TaskRoleArns: { Type: String, Default: "", Description: Comma-separated ARN patterns of roles that ECS tasks and services may use. Empty allows no ECS deployment }
  TemplateBuckets: { Type: String, Default: "", Description: Comma-separated names of buckets that s3:// templates may come from }
  CreateBucket:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "true"
    Description: False if the bucket exists already
  TableArn: { Type: String, Default: "", Description: Leave it empty. The installation sets it }
  BucketArn: { Type: String, Default: "", Description: Leave it empty. The installation sets it }
  QueueArns: { Type: String, Default: "", Description: Leave it empty. The installation sets it }

Rules:
  AnotherAccountNeedsRoles:
    RuleCondition: !Not [!Equals [!Ref InstallationAccount, !Ref AWS::AccountId]]
    Assertions:
      - { Assert: !Not [!Equals [!Ref PlannerRoleArn, ""]], AssertDescription: Set PlannerRoleArn }
      - { Assert: !Not [!Equals [!Ref ApplierRoleArn, ""]], AssertDescription: Set ApplierRoleArn }
      - { Assert: !Not [!Equals [!Ref ApplyPolicyArns, ""]], AssertDescription: Set ApplyPolicyArns }

Conditions:
  # template.yaml nests this file, so that its own account has the same roles as any other.
  IsPart: !And [!Not [!Equals [!Ref TableArn, ""]], !Not [!Equals [!Ref BucketArn, ""]], !Not [!Equals [!Ref QueueArns, ""]]]
  IsElsewhere: !Not [!Equals [!Ref InstallationAccount, !Ref AWS::AccountId]]
  IsRolesRegion: !Or [!Equals [!Ref RolesRegion, ""], !Equals [!Ref RolesRegion, !Ref AWS::Region]]
  HasRoles: !Or [!Condition IsPart, !And [!Condition IsElsewhere, !Condition IsRolesRegion]]
  HasBucket: !And [!Not [!Condition IsPart], !Equals [!Ref CreateBucket, "true"]]
  HasPlanPolicies: !Not [!Equals [!Ref PlanPolicyArns, ""]]
  HasExtraSecrets: !Not [!Equals [!Ref ExtraSecretArns, ""]]
  HasServiceRoles: !Not [!Equals [!Ref ServiceRoleArns, ""]]
  HasTaskRoles: !Not [!Equals [!Ref TaskRoleArns, ""]]
  HasTemplateBuckets: !Not [!Equals [!Ref TemplateBuckets, ""]]

Resources:
  # Lambda and CodeDeploy take code only from their own region. Workers know this name.
  Bucket:
    Type: AWS::S3::Bucket
    Condition: HasBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Sub stackhook-${InstallationAccount}-${AWS::AccountId}-${AWS::Region}
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ ServerSideEncryptionByDefault: { SSEAlgorithm: AES256 } }]
      PublicAccessBlockConfiguration:
        { BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true }
      LifecycleConfiguration:
        Rules:
          - { Id: plan-artifacts, Status: Enabled, Prefix: artifacts/plan/, ExpirationInDays: 30 }
          # A worker that dies while it pushes a bundle leaves parts, which no listing shows.
          - { Id: broken-uploads, Status: Enabled, Prefix: artifacts/, AbortIncompleteMultipartUpload: { DaysAfterInitiation: 1 } }

  # What both roles may do, and what no policy of the operator's can add to either.
  CommonPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasRoles
    Properties:
      Path: !Sub /stackhook/${InstallationStack}/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Plan
            Effect: Allow
            Action:
              - cloudformation:BatchDescribeTypeConfigurations
              - cloudformation:CreateChangeSet
              - cloudformation:DeleteChangeSet
              - cloudformation:Describe*
              - cloudformation:Detect*
              - cloudformation:GetStackPolicy
              - cloudformation:GetTemplate*
              - cloudformation:List*
              - cloudformation:ValidateTemplate
            Resource: "*"
          - !If
            - HasServiceRoles
            - Sid: PassServiceRoles
              Effect: Allow
              Action: iam:PassRole
              Resource: !Split [",", !Ref ServiceRoleArns]
              Condition: { StringEquals: { iam:PassedToService: cloudformation.amazonaws.com } }
            - !Ref AWS::NoValue
          - !If
            - HasTemplateBuckets
            - Sid: ReadTemplates
              Effect: Allow
              Action: s3:GetObject
              Resource: !Split [",", !Sub ["arn:*:s3:::${Names}/*", { Names: !Join ["/*,arn:*:s3:::", !Split [",", !Ref TemplateBuckets]] }]]
            - !Ref AWS::NoValue
          # Templates and configs name plain parameters anywhere. A SecureString must also be
          # decrypted, which is what the next two statements limit.
          - Sid: ReadParameters
            Effect: Allow
            Action: [ssm:GetParameter, ssm:GetParameters]
            Resource: "*"
          - Sid: DecryptSecrets
            Effect: Allow
            Action: kms:Decrypt
            Resource: "*"
            Condition: { StringLike: { kms:ViaService: [ssm.*.amazonaws.com, secretsmanager.*.amazonaws.com] } }
          - Sid: NoOtherSecureString
            Effect: Deny
            Action: kms:Decrypt
            Resource: "*"
            Condition:
              "Null": { kms:EncryptionContext:PARAMETER_ARN: "false" }
              StringNotLike:
                kms:EncryptionContext:PARAMETER_ARN: !Split
                  - ","
                  - !Sub
                    - arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/stackhook/secrets/*${Extra}
                    - Extra: !If [HasExtraSecrets, !Sub ",${ExtraSecretArns}", ""]
          # Each role has its own limit on this.
          - Sid: ReadSecrets
            Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: "*"
          - Sid: NotStackhooksSecrets
            Effect: Deny
            Action: kms:Decrypt
            Resource: "*"
            Condition:
              StringLike:
                kms:EncryptionContext:PARAMETER_ARN: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/stackhook/system/*
          - Sid: NotStackhooksRoles
            Effect: Deny
            Action: "*"
            Resource:
              - !Ref AWS::StackId
              - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/stackhook/system*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/stackhook/${InstallationStack}/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/stackhook/${InstallationStack}/*
          - Sid: OnlyObjectsOfRegionalBuckets
            Effect: Deny
            NotAction: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload, s3:ListBucket, s3:GetBucketLocation]
            Resource: !Sub arn:${AWS::Partition}:s3:::stackhook-${InstallationAccount}-${AWS::AccountId}-*
          - !If
            - IsPart
            - Sid: NotStackhookItself
              Effect: Deny
              Action: "*"
              Resource:
                - !Ref TableArn
                - !Sub ${TableArn}/*
                - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${InstallationStack}/*
                - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${InstallationStack}-FunctionRoles-*
                - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${InstallationStack}-TargetRoles-*
                - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${InstallationStack}-webhook*
                - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${InstallationStack}-dispatch*
                - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${InstallationStack}-planner*
                - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${InstallationStack}-applier*
                - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${InstallationStack}-scheduler*
                - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${InstallationStack}-console*
                - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${InstallationStack}-sweep
                - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${InstallationStack}-drift
                - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${InstallationStack}-catch-up
                - !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/stackhook/${InstallationStack}:*
                - !Sub ${BucketArn}/sources/*
                - !Sub ${BucketArn}/cache/*
                - !Sub ${BucketArn}/reports/*
                - !Sub ${BucketArn}/records/*
                - !Sub ${BucketArn}/plans/*
                - !Sub ${BucketArn}/applies/*
                - !Sub ${BucketArn}/history/*
            - !Ref AWS::NoValue
          - !If
            - IsPart
            - Sid: NotStackhooksQueues
              Effect: Deny
              Action: sqs:*
              Resource: !Split [",", !Ref QueueArns]
            - !Ref AWS::NoValue
          - !If
            - IsPart
            - Sid: NotStackhooksBucket
              Effect: Deny
              NotAction: [s3:ListBucket, s3:GetBucketLocation]
              Resource: !Ref BucketArn
            - !Ref AWS::NoValue

  # Drift detection reads each resource's settings with the caller's rights. These calls give
  # settings, never what a resource holds: no object, item, message, log line or secret.
  ReadSettingsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasRoles
    Properties:
      Path: !Sub /stackhook/${InstallationStack}/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Resource: "*"
            Action:
              - acm:DescribeCertificate
              - acm:List*
              - application-autoscaling:Describe*
              - autoscaling:Describe*
              - backup:Describe*
              - backup:GetBackup*
              - backup:List*
              - cloudfront:DescribeFunction
              - cloudfront:Get*
              - cloudfront:List*
              - cloudtrail:DescribeTrails
              - cloudtrail:GetEventSelectors
              - cloudtrail:GetInsightSelectors
              - cloudtrail:GetTrail*
              - cloudtrail:ListTags
              - cloudwatch:DescribeAlarms
              - cloudwatch:GetDashboard
              - cloudwatch:ListTagsForResource
              - codebuild:BatchGetProjects
              - codedeploy:GetDeployment
              - codedeploy:GetDeploymentGroup
              - codedeploy:ListDeployments
              - codepipeline:GetPipeline
              - codepipeline:ListTagsForResource
              - cognito-idp:DescribeUserPool
              - cognito-idp:GetUserPoolMfaConfig
              - config:Describe*
              - dynamodb:Describe*
              - dynamodb:GetResourcePolicy
              - dynamodb:ListTagsOfResource
              - ec2:Describe*
              - ec2:GetManagedPrefixListEntries
              - ecr:DescribeRepositories
              - ecr:GetLifecyclePolicy
              - ecr:GetRepositoryPolicy
              - ecr:ListTagsForResource
              - ecs:Describe*
              - ecs:List*
              - eks:Describe*
              - eks:List*
              - elasticache:Describe*
              - elasticache:ListTagsForResource
              - elasticfilesystem:Describe*
              - elasticfilesystem:ListTagsForResource
              - elasticloadbalancing:Describe*
              - es:Describe*
              - es:ListTags
              - events:Describe*
              - events:List*
              - firehose:Describe*
              - firehose:List*
              - iam:GetGroup*
              - iam:GetInstanceProfile
              - iam:GetOpenIDConnectProvider
              - iam:GetPolicy*
              - iam:GetRole*
              - iam:GetUser*
              - iam:List*
              - kinesis:Describe*
              - kinesis:List*
              - kms:DescribeKey
              - kms:GetKeyPolicy
              - kms:GetKeyRotationStatus
              - kms:List*
              - lambda:GetAlias
              - lambda:GetEventSourceMapping
              - lambda:GetFunction*
              - lambda:GetPolicy
              - lambda:GetProvisionedConcurrencyConfig
              - lambda:GetRuntimeManagementConfig
              - lambda:List*
              - logs:Describe*
              - logs:GetDataProtectionPolicy
              - logs:ListTags*
              - organizations:ListAccountsForParent
              - organizations:ListOrganizationalUnitsForParent
              - organizations:ListTagsForResource
              - rds:Describe*
              - rds:ListTagsForResource
              - route53:Get*
              - route53:List*
              - s3:GetAccelerateConfiguration
              - s3:GetAnalyticsConfiguration
              - s3:GetBucket*
              - s3:GetEncryptionConfiguration
              - s3:GetIntelligentTieringConfiguration
              - s3:GetInventoryConfiguration
              - s3:GetLifecycleConfiguration
              - s3:GetMetricsConfiguration
              - s3:GetReplicationConfiguration
              - s3:ListBucket
              - scheduler:GetSchedule*
              - scheduler:ListTagsForResource
              - secretsmanager:DescribeSecret
              - secretsmanager:GetResourcePolicy
              - sns:GetDataProtectionPolicy
              - sns:GetSubscriptionAttributes
              - sns:GetTopicAttributes
              - sns:ListSubscriptionsByTopic
              - sns:ListTagsForResource
              - sqs:GetQueueAttributes
              - sqs:GetQueueUrl
              - sqs:ListQueueTags
              - ssm:DescribeParameters
              - ssm:ListTagsForResource
              - states:DescribeActivity
              - states:DescribeStateMachine
              - states:ListTagsForResource
              - wafv2:GetIPSet
              - wafv2:GetRuleGroup
              - wafv2:GetWebACL*
              - wafv2:ListTagsForResource
          - Effect: Allow
            Action: apigateway:GET
            Resource:
              - !Sub arn:${AWS::Partition}:apigateway:*::/apis/*
              - !Sub arn:${AWS::Partition}:apigateway:*::/restapis/*
              - !Sub arn:${AWS::Partition}:apigateway:*::/domainnames/*

  PlanRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: !If [IsPart, !Ref AWS::NoValue, !Sub "${InstallationStack}-plan-${InstallationAccount}"]
      Path: !Sub /stackhook/${InstallationStack}/plan/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: { AWS: !Ref PlannerRoleArn }
            Condition: !If [IsPart, !Ref AWS::NoValue, { StringLike: { sts:ExternalId: !Split [",", !Ref Repositories] } }]
      ManagedPolicyArns: !Split
        - ","
        - !Sub
          - ${CommonPolicy},${ReadSettingsPolicy}${Extra}
          - Extra: !If [HasPlanPolicies, !Sub ",${PlanPolicyArns}", ""]
      Policies:
        - PolicyName: plan
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [cloudformation:DeleteStack, cloudformation:TagResource]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/stackhook-scratch-*
              # A change set that adds or drops a stack's tags needs these, though it changes nothing.
              - Effect: Allow
                Action: [cloudformation:TagResource, cloudformation:UntagResource]
                Resource: "*"
                Condition: { StringEquals: { cloudformation:CreateAction: CreateChangeSet } }
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !If [IsPart, !Sub "${BucketArn}/artifacts/plan/*", !Ref AWS::NoValue]
                  - !Sub arn:${AWS::Partition}:s3:::stackhook-${InstallationAccount}-${AWS::AccountId}-*/artifacts/plan/*
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !If [IsPart, !Sub "${BucketArn}/artifacts/apply/*", !Ref AWS::NoValue]
                  - !Sub arn:${AWS::Partition}:s3:::stackhook-${InstallationAccount}-${AWS::AccountId}-*/artifacts/apply/*
              - Effect: Deny
                NotAction: s3:GetObject
                Resource:
                  - !If [IsPart, !Sub "${BucketArn}/artifacts/apply/*", !Ref AWS::NoValue]
                  - !Sub arn:${AWS::Partition}:s3:::stackhook-${InstallationAccount}-${AWS::AccountId}-*/artifacts/apply/*
              - Effect: Deny
                Action: [cloudformation:ExecuteChangeSet, cloudformation:UpdateStack]
                Resource: "*"
              - Sid: NoOtherSecret
                Effect: Deny
                Action: secretsmanager:GetSecretValue
                NotResource: !Split
                  - ","
                  - !Sub
                    - ${Secret}:/stackhook/secrets/*,${Secret}:stackhook/secrets/*${Extra}
                    - Secret: !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret
                      Extra: !If [HasExtraSecrets, !Sub ",${ExtraSecretArns}", ""]

  ApplyRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: !If [IsPart, !Ref AWS::NoValue, !Sub "${InstallationStack}-apply-${InstallationAccount}"]
      Path: !Sub /stackhook/${InstallationStack}/apply/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: { AWS: !Ref ApplierRoleArn }
            Condition: !If [IsPart, !Ref AWS::NoValue, { StringLike: { sts:ExternalId: !Split [",", !Ref Repositories] } }]
      ManagedPolicyArns: !Split [",", !Sub "${CommonPolicy},${ReadSettingsPolicy},${ApplyPolicyArns}"]
      Policies:
        - PolicyName: apply
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Rights on the stacks' resources come from ApplyPolicyArns.
              - Effect: Allow
                Action:
                  - cloudformation:CancelUpdateStack
                  - cloudformation:ContinueUpdateRollback
                  - cloudformation:DeleteStack
                  - cloudformation:ExecuteChangeSet
                  - cloudformation:RollbackStack
                  - cloudformation:SetStackPolicy
                  - cloudformation:TagResource
                  - cloudformation:UntagResource
                  - cloudformation:UpdateTerminationProtection
                  - cloudwatch:DescribeAlarms
                Resource: "*"
              - !If
                - HasTaskRoles
                - Sid: DeployToEcs
                  Effect: Allow
                  Action:
                    - ecs:CreateService
                    - ecs:DeleteService
                    - ecs:DeregisterTaskDefinition
                    - ecs:RegisterTaskDefinition
                    - ecs:RunTask
                    - ecs:StopServiceDeployment
                    - ecs:StopTask
                    - ecs:TagResource
                    - ecs:UntagResource
                    - ecs:UpdateService
                    - logs:GetLogEvents
                  Resource: "*"
                - !Ref AWS::NoValue
              - !If
                - HasTaskRoles
                - Sid: PassTaskRoles
                  Effect: Allow
                  Action: iam:PassRole
                  Resource: !Split [",", !Ref TaskRoleArns]
                  Condition: { StringEquals: { iam:PassedToService: [ecs.amazonaws.com, ecs-tasks.amazonaws.com] } }
                - !Ref AWS::NoValue
              # A deployment runs as root on its machines, so starting one is for ApplyPolicyArns.
              - Sid: FollowCodeDeploy
                Effect: Allow
                Action:
                  - codedeploy:BatchGetDeployments
                  - codedeploy:BatchGetDeploymentTargets
                  - codedeploy:GetApplicationRevision
                  - codedeploy:GetDeploymentConfig
                  - codedeploy:ListDeploymentTargets
                Resource: "*"
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload]
                Resource:
                  - !If [IsPart, !Sub "${BucketArn}/artifacts/apply/*", !Ref AWS::NoValue]
                  - !Sub arn:${AWS::Partition}:s3:::stackhook-${InstallationAccount}-${AWS::AccountId}-*/artifacts/apply/*
              # A template may resolve a secret that a stack has generated, as a database's does.
              # That needs both: CloudFormation asks, and the secret has a tag that only it can set.
              - Sid: NoOtherSecretDirectly
                Effect: Deny
                Action: secretsmanager:GetSecretValue
                NotResource: !Split
                  - ","
                  - !Sub
                    - ${Secret}:/stackhook/secrets/*,${Secret}:stackhook/secrets/*${Extra}
                    - Secret: !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret
                      Extra: !If [HasExtraSecrets, !Sub ",${ExtraSecretArns}", ""]
                Condition: { StringNotEquals: { aws:CalledViaFirst: cloudformation.amazonaws.com } }
              - Sid: NoOtherSecretOutsideStacks
                Effect: Deny
                Action: secretsmanager:GetSecretValue
                NotResource: !Split
                  - ","
                  - !Sub
                    - ${Secret}:/stackhook/secrets/*,${Secret}:stackhook/secrets/*${Extra}
                    - Secret: !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret
                      Extra: !If [HasExtraSecrets, !Sub ",${ExtraSecretArns}", ""]
                Condition: { "Null": { aws:ResourceTag/aws:cloudformation:stack-id: "true" } }
              - Sid: NoSecretOfStackhooks
                Effect: Deny
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:*stackhook/system/*
              - Effect: Deny
                Action: s3:*
                Resource:
                  - !If [IsPart, !Sub "${BucketArn}/artifacts/plan/*", !Ref AWS::NoValue]
                  - !Sub arn:${AWS::Partition}:s3:::stackhook-${InstallationAccount}-${AWS::AccountId}-*/artifacts/plan/*

Outputs:
  PlanRoleArn: { Condition: HasRoles, Value: !GetAtt PlanRole.Arn }
  ApplyRoleArn: { Condition: HasRoles, Value: !GetAtt ApplyRole.Arn }
  BucketName: { Condition: HasBucket, Value: !Ref Bucket }
