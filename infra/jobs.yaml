AWSTemplateFormatVersion: "2010-09-09"
Description: The CodeBuild projects that stackhook's jobs run in, and their roles. Part of template.yaml

Parameters:
  Installation: { Type: String }
  BucketName: { Type: String }
  PlannerRoleArn: { Type: String }
  ApplierRoleArn: { Type: String }
  PlanRoleArn: { Type: String }
  ApplyRoleArn: { Type: String }
  Architecture: { Type: String }
  ComputeType: { Type: String }
  ImageArns: { Type: String }
  ToolMirror: { Type: String }
  LogRetentionDays: { Type: Number }

Conditions:
  HasImages: !Not [!Equals [!Ref ImageArns, ""]]
  IsArm: !Equals [!Ref Architecture, arm64]

Resources:
  # Only for why a job could not start. What tools print goes to the bucket, masked.
  Logs:
    Type: AWS::Logs::LogGroup
    Properties: { LogGroupName: !Sub "/stackhook/${Installation}/jobs", RetentionInDays: !Ref LogRetentionDays }

  PlanProject:
    Type: AWS::CodeBuild::Project
    Properties:
      Name: !Sub ${Installation}_plan
      ServiceRole: !GetAtt PlanBuildRole.Arn
      Source: { Type: NO_SOURCE, BuildSpec: "{ version: 0.2, phases: { build: { commands: [exit 1] } } }" }
      Artifacts: { Type: NO_ARTIFACTS }
      LogsConfig: { CloudWatchLogs: { Status: ENABLED, GroupName: !Ref Logs, StreamName: plan } }
      Environment:
        Type: !If [IsArm, ARM_CONTAINER, LINUX_CONTAINER]
        Image: !If [IsArm, "aws/codebuild/amazonlinux-aarch64-standard:3.0", "aws/codebuild/amazonlinux-x86_64-standard:5.0"]
        ComputeType: !Ref ComputeType
        EnvironmentVariables: [{ Name: STACKHOOK_TOOL_MIRROR, Value: !Ref ToolMirror }]

  # A job's code can always reach this role. So it reads only the job's binary, and documents
  # that are sealed for one build each.
  PlanBuildRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub /stackhook/${Installation}/jobs/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: { Service: codebuild.amazonaws.com }
            Condition:
              ArnLike: { aws:SourceArn: !Sub "arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:project/${Installation}_plan*" }
      Policies:
        - PolicyName: build
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Logs}:log-stream:plan/*
              - Effect: Allow
                Action: logs:CreateLogGroup
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Logs}:*
              - Effect: Allow
                Action: [s3:GetObject, s3:GetObjectVersion]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/plan/programs/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/plan/runs/*.sealed
              - !If
                - HasImages
                - { Effect: Allow, Action: ecr:GetAuthorizationToken, Resource: "*" }
                - !Ref AWS::NoValue
              - !If
                - HasImages
                - Effect: Allow
                  Action: [ecr:BatchCheckLayerAvailability, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
                  Resource: !Split [",", !Ref ImageArns]
                - !Ref AWS::NoValue

  # The planner narrows each session to one operation's mailbox, log and state.
  PlanStoreRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub /stackhook/${Installation}/plan/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { AWS: !Ref PlannerRoleArn } }]
      Policies:
        - PolicyName: store
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/plan/runs/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/plans/*.log
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/plans/*.log.source.json
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/state/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/cache/*

  PlannerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !Sub /stackhook/${Installation}/
      Roles: [!Select [3, !Split [/, !Ref PlannerRoleArn]]]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [codebuild:BatchGetBuilds, codebuild:ListBuildsForProject, codebuild:StartBuild, codebuild:StopBuild]
            Resource:
              - !GetAtt PlanProject.Arn
              - !Sub ${PlanProject.Arn}_*
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/plan/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketName}/builds/plan/*
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/builds/apply/*.tar
          - Effect: Allow
            Action: s3:DeleteObject
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/builds/plan/*.claim

  ApplyProject:
    Type: AWS::CodeBuild::Project
    Properties:
      Name: !Sub ${Installation}_apply
      ServiceRole: !GetAtt ApplyBuildRole.Arn
      Source: { Type: NO_SOURCE, BuildSpec: "{ version: 0.2, phases: { build: { commands: [exit 1] } } }" }
      Artifacts: { Type: NO_ARTIFACTS }
      LogsConfig: { CloudWatchLogs: { Status: ENABLED, GroupName: !Ref Logs, StreamName: apply } }
      Environment:
        Type: !If [IsArm, ARM_CONTAINER, LINUX_CONTAINER]
        Image: !If [IsArm, "aws/codebuild/amazonlinux-aarch64-standard:3.0", "aws/codebuild/amazonlinux-x86_64-standard:5.0"]
        ComputeType: !Ref ComputeType
        EnvironmentVariables: [{ Name: STACKHOOK_TOOL_MIRROR, Value: !Ref ToolMirror }]

  # A job's code can always reach this role. So it reads only the job's binary, and documents
  # that are sealed for one build each.
  ApplyBuildRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub /stackhook/${Installation}/jobs/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: { Service: codebuild.amazonaws.com }
            Condition:
              ArnLike: { aws:SourceArn: !Sub "arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:project/${Installation}_apply*" }
      Policies:
        - PolicyName: build
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Logs}:log-stream:apply/*
              - Effect: Allow
                Action: logs:CreateLogGroup
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Logs}:*
              - Effect: Allow
                Action: [s3:GetObject, s3:GetObjectVersion]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/apply/programs/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/apply/runs/*.sealed
              - !If
                - HasImages
                - { Effect: Allow, Action: ecr:GetAuthorizationToken, Resource: "*" }
                - !Ref AWS::NoValue
              - !If
                - HasImages
                - Effect: Allow
                  Action: [ecr:BatchCheckLayerAvailability, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
                  Resource: !Split [",", !Ref ImageArns]
                - !Ref AWS::NoValue

  # The applier narrows each session to one operation's mailbox, log and state.
  ApplyStoreRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub /stackhook/${Installation}/apply/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { AWS: !Ref ApplierRoleArn } }]
      Policies:
        - PolicyName: store
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/apply/runs/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/applies/*.log
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/applies/*.log.source.json
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/state/*
                  - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/cache/*

  ApplierPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: !Sub /stackhook/${Installation}/
      Roles: [!Select [3, !Split [/, !Ref ApplierRoleArn]]]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [codebuild:BatchGetBuilds, codebuild:ListBuildsForProject, codebuild:StartBuild, codebuild:StopBuild]
            Resource:
              - !GetAtt ApplyProject.Arn
              - !Sub ${ApplyProject.Arn}_*
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/apply/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketName}/builds/apply/*
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/builds/plan/*.tar
          - Effect: Allow
            Action: s3:DeleteObject
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/builds/apply/*.claim
          - Effect: Allow
            Action: s3:DeleteObject
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/apply/holders/*

  # No policy of the operator's lets a stack reach a job's key, another stack's state or a build's outputs.
  NotForTargets:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: not-jobs
      Roles:
        - !Select [4, !Split [/, !Ref PlanRoleArn]]
        - !Select [4, !Split [/, !Ref ApplyRoleArn]]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Action: "*"
            Resource:
              - !Ref AWS::StackId
              - !Sub arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:project/${Installation}_*
              - !Sub arn:${AWS::Partition}:s3:::${BucketName}/builds/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/*
              - !Sub arn:${AWS::Partition}:s3:::${BucketName}/state/*

  # Whoever may look at builds sees their keys. Even with the right to read every bucket, that must
  # not give them a job's credentials.
  SealedDocuments:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref BucketName
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: [s3:GetObject, s3:GetObjectVersion]
            Resource: !Sub arn:${AWS::Partition}:s3:::${BucketName}/jobs/*.sealed
            Condition:
              StringNotLike: { aws:userid: [!Sub "${PlanBuildRole.RoleId}:*", !Sub "${ApplyBuildRole.RoleId}:*"] }

Outputs:
  PlanProject: { Value: !Ref PlanProject }
  ApplyProject: { Value: !Ref ApplyProject }
  PlanStoreRoleArn: { Value: !GetAtt PlanStoreRole.Arn }
  ApplyStoreRoleArn: { Value: !GetAtt ApplyStoreRole.Arn }
  PlanBuildRoleArn: { Value: !GetAtt PlanBuildRole.Arn }
  ApplyBuildRoleArn: { Value: !GetAtt ApplyBuildRole.Arn }
