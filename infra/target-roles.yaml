AWSTemplateFormatVersion: "2010-09-09"
Description: The roles through which stackhook plans and applies in its own account. Part of template.yaml

Parameters:
  Installation: { Type: String }
  TableArn: { Type: String }
  BucketArn: { Type: String }
  QueueArns: { Type: String }
  PlannerRoleArn: { Type: String }
  ApplierRoleArn: { Type: String }
  ApplyPolicyArns: { Type: String }
  PlanPolicyArns: { Type: String }
  ExtraSecretArns: { Type: String }
  ServiceRoleArns: { Type: String }
  TemplateBuckets: { Type: String }

Conditions:
  HasPlanPolicies: !Not [!Equals [!Ref PlanPolicyArns, ""]]
  HasExtraSecrets: !Not [!Equals [!Ref ExtraSecretArns, ""]]
  HasServiceRoles: !Not [!Equals [!Ref ServiceRoleArns, ""]]
  HasTemplateBuckets: !Not [!Equals [!Ref TemplateBuckets, ""]]

Resources:
  # What both roles may do, and what no policy of the operator's can add to either.
  CommonPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !Sub /stackhook/${Installation}/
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
          # decrypted, which is what the next three statements limit.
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
          - Sid: ReadSecrets
            Effect: Allow
            Action: secretsmanager:GetSecretValue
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
          - Sid: NotStackhooksSecrets
            Effect: Deny
            Action: kms:Decrypt
            Resource: "*"
            Condition:
              StringLike:
                kms:EncryptionContext:PARAMETER_ARN: !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/stackhook/system/*
          - Sid: NotStackhookItself
            Effect: Deny
            Action: "*"
            Resource:
              - !Ref TableArn
              - !Sub ${TableArn}/*
              - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/stackhook/system*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/stackhook/${Installation}/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/stackhook/${Installation}/*
              - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${Installation}/*
              - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${Installation}-FunctionRoles-*
              - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${Installation}-TargetRoles-*
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Installation}-webhook*
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Installation}-dispatch*
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Installation}-planner*
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Installation}-applier*
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Installation}-scheduler*
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${Installation}-sweep
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${Installation}-drift
              - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${Installation}-catch-up
              - !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/stackhook/${Installation}:*
              - !Sub ${BucketArn}/sources/*
              - !Sub ${BucketArn}/cache/*
              - !Sub ${BucketArn}/reports/*
              - !Sub ${BucketArn}/records/*
              - !Sub ${BucketArn}/plans/*
              - !Sub ${BucketArn}/applies/*
          - Sid: NotStackhooksQueues
            Effect: Deny
            Action: sqs:*
            Resource: !Split [",", !Ref QueueArns]
          - Sid: NotStackhooksBucket
            Effect: Deny
            NotAction: [s3:ListBucket, s3:GetBucketLocation]
            Resource: !Ref BucketArn

  # Drift detection reads each resource's settings with the caller's rights. These calls give
  # settings, never what a resource holds: no object, item, message, log line or secret.
  ReadSettingsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !Sub /stackhook/${Installation}/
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
    Properties:
      Path: !Sub /stackhook/${Installation}/plan/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { AWS: !Ref PlannerRoleArn } }]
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
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${BucketArn}/artifacts/plan/*
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${BucketArn}/artifacts/apply/*
              - Effect: Deny
                NotAction: s3:GetObject
                Resource: !Sub ${BucketArn}/artifacts/apply/*
              - Effect: Deny
                Action: [cloudformation:ExecuteChangeSet, cloudformation:UpdateStack]
                Resource: "*"

  ApplyRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub /stackhook/${Installation}/apply/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { AWS: !Ref ApplierRoleArn } }]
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
                Resource: "*"
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${BucketArn}/artifacts/apply/*
              - Effect: Deny
                Action: s3:*
                Resource: !Sub ${BucketArn}/artifacts/plan/*

Outputs:
  PlanRoleArn: { Value: !GetAtt PlanRole.Arn }
  ApplyRoleArn: { Value: !GetAtt ApplyRole.Arn }
