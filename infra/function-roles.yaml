AWSTemplateFormatVersion: "2010-09-09"
Description: stackhook's function roles, one each. Part of template.yaml

Parameters:
  Installation: { Type: String }
  TableArn: { Type: String }
  BucketArn: { Type: String }
  EventsQueueArn: { Type: String }
  PlansQueueArn: { Type: String }
  AppliesQueueArn: { Type: String }
  Trigger: { Type: String }
  WebhookSecretParameter: { Type: String }
  ForgeTokenParameter: { Type: String }
  ForgeCaParameter: { Type: String }
  SlackUrlParameter: { Type: String }
  ConsoleSecretParameter: { Type: String }
  ConsoleCaParameter: { Type: String }
  TopicArn: { Type: String }
  TemplateBuckets: { Type: String }
  InVpc: { Type: String }

Conditions:
  HasWebhook: !Equals [!Ref Trigger, webhook]
  HasConsole: !Not [!Equals [!Ref ConsoleSecretParameter, ""]]
  HasTemplateBuckets: !Not [!Equals [!Ref TemplateBuckets, ""]]
  NeedsNetworkInterfaces: !Equals [!Ref InVpc, "true"]

Resources:
  RunPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !Sub /stackhook/${Installation}/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/stackhook/${Installation}:*
          - Sid: HistoryIsWrittenOnce
            Effect: Deny
            Action: s3:PutObject
            Resource: !Sub ${BucketArn}/history/*
            Condition: { "Null": { s3:if-none-match: "true" }, Bool: { s3:ObjectCreationOperation: "true" } }
          - Sid: HistoryIsKept
            Effect: Deny
            NotAction: [s3:GetObject, s3:PutObject]
            Resource: !Sub ${BucketArn}/history/*
          - !If
            - NeedsNetworkInterfaces
            - Effect: Allow
              Action:
                - ec2:AssignPrivateIpAddresses
                - ec2:CreateNetworkInterface
                - ec2:DeleteNetworkInterface
                - ec2:DescribeNetworkInterfaces
                - ec2:DescribeSubnets
                - ec2:UnassignPrivateIpAddresses
              Resource: "*"
              # For Lambda itself, not for the function's code.
              Condition: { "Null": { lambda:SourceFunctionArn: "true" } }
            - !Ref AWS::NoValue

  WebhookRole:
    Type: AWS::IAM::Role
    Condition: HasWebhook
    Properties:
      Path: !Sub /stackhook/${Installation}/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref RunPolicy]
      Policies:
        - PolicyName: webhook
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ssm:GetParameter, ssm:GetParameters]
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${WebhookSecretParameter}
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !Ref EventsQueueArn

  DispatchRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub /stackhook/${Installation}/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref RunPolicy]
      Policies:
        - PolicyName: dispatch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ssm:GetParameter, ssm:GetParameters]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ForgeTokenParameter}
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ForgeCaParameter}
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SlackUrlParameter}
              - Effect: Allow
                Action: sns:Publish*
                Resource: !Ref TopicArn
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: !Ref EventsQueueArn
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource:
                  - !Ref EventsQueueArn
                  - !Ref PlansQueueArn
                  - !Ref AppliesQueueArn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
                Resource: !Ref TableArn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["repo#*", "branch#*", "request#*", "review#*", "policy#*", "scan#*", "preview#*", "watch#*", "budget#*", "instance#*", "plan#*", "apply#*", "herald#*", "command#*"]
              - !If
                - HasConsole
                - Effect: Allow
                  Action: [dynamodb:PutItem, dynamodb:DeleteItem]
                  Resource: !Ref TableArn
                  Condition:
                    ForAllValues:StringLike:
                      dynamodb:LeadingKeys: ["freeze#*"]
                - !Ref AWS::NoValue
              # Without the console, no function can set or lift a freeze.
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem]
                Resource: !Ref TableArn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["freeze#*"]
              # Without this, a missing object reads as 403.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Ref BucketArn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${BucketArn}/plans/*
                  - !Sub ${BucketArn}/applies/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub ${BucketArn}/sources/*
                  - !Sub ${BucketArn}/cache/*
                  - !Sub ${BucketArn}/reports/*
                  - !Sub ${BucketArn}/history/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${BucketArn}/records/*
              - !If
                - HasTemplateBuckets
                - Effect: Allow
                  Action: s3:GetObject
                  Resource: !Split [",", !Sub ["arn:*:s3:::${Names}/*", { Names: !Join ["/*,arn:*:s3:::", !Split [",", !Ref TemplateBuckets]] }]]
                - !Ref AWS::NoValue

  # It runs on unreviewed input, so it can write nothing that the applier reads.
  PlannerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub /stackhook/${Installation}/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref RunPolicy]
      Policies:
        - PolicyName: planner
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: !Ref PlansQueueArn
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource:
                  - !Ref EventsQueueArn
                  - !Ref PlansQueueArn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
                Resource: !Ref TableArn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["plan#*"]
              # Without this, a missing object reads as 403.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Ref BucketArn
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${BucketArn}/sources/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${BucketArn}/plans/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${BucketArn}/records/plan/*
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: !Sub arn:${AWS::Partition}:iam::*:role/stackhook/${Installation}/plan/*

  ApplierRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub /stackhook/${Installation}/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref RunPolicy]
      Policies:
        - PolicyName: applier
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: !Ref AppliesQueueArn
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource:
                  - !Ref EventsQueueArn
                  - !Ref AppliesQueueArn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem, dynamodb:ConditionCheckItem]
                Resource: !Ref TableArn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["apply#*", "instance#*", "herald#*"]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem]
                Resource: !Ref TableArn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["freeze#*"]
              # Without this, a missing object reads as 403.
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Ref BucketArn
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${BucketArn}/sources/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${BucketArn}/applies/*
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${BucketArn}/history/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${BucketArn}/records/apply/*
                  - !Sub ${BucketArn}/records/instance/*
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: !Sub arn:${AWS::Partition}:iam::*:role/stackhook/${Installation}/apply/*

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub /stackhook/${Installation}/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref RunPolicy]
      Policies:
        - PolicyName: scheduler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource:
                  - !Ref EventsQueueArn
                  - !Ref PlansQueueArn
                  - !Ref AppliesQueueArn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${TableArn}/index/due

  # It faces the internet, so all that it can write is a command, which dispatch then judges.
  ConsoleRole:
    Type: AWS::IAM::Role
    Condition: HasConsole
    Properties:
      Path: !Sub /stackhook/${Installation}/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: lambda.amazonaws.com } }]
      ManagedPolicyArns: [!Ref RunPolicy]
      Policies:
        - PolicyName: console
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ssm:GetParameter, ssm:GetParameters]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ConsoleSecretParameter}
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ConsoleCaParameter}
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: !Ref EventsQueueArn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query]
                Resource: !Ref TableArn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["repo#*", "branch#*", "request#*", "watch#*", "scan#*", "freeze#*", "preview#*", "instance#*", "plan#*", "apply#*", "command#*"]
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource: !Ref TableArn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["command#*"]
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Ref BucketArn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${BucketArn}/records/*
                  - !Sub ${BucketArn}/history/*
                  - !Sub ${BucketArn}/plans/*
                  - !Sub ${BucketArn}/applies/*

Outputs:
  ConsoleRoleArn: { Condition: HasConsole, Value: !GetAtt ConsoleRole.Arn }
  WebhookRoleArn: { Condition: HasWebhook, Value: !GetAtt WebhookRole.Arn }
  DispatchRoleArn: { Value: !GetAtt DispatchRole.Arn }
  PlannerRoleArn: { Value: !GetAtt PlannerRole.Arn }
  ApplierRoleArn: { Value: !GetAtt ApplierRole.Arn }
  SchedulerRoleArn: { Value: !GetAtt SchedulerRole.Arn }
