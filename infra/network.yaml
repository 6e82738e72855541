AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Runs the jobs of the targets that have `network: NAME` in a VPC. Deploy it in the installation's
  account and region. See docs/jobs.md

Parameters:
  Name: { Type: String, AllowedPattern: '^[A-Za-z0-9][A-Za-z0-9_-]*$', Description: What targets give as their network }
  InstallationStack: { Type: String, Default: stackhook, Description: The name of the installation's stack }
  PlanBuildRoleArn: { Type: String, Description: The installation's output of this name }
  ApplyBuildRoleArn: { Type: String, Description: The installation's output of this name }
  VpcId: { Type: AWS::EC2::VPC::Id }
  SubnetIds: { Type: String, Description: "Comma-separated private subnets that reach S3, CloudWatch Logs and what the tools call" }
  PlanSecurityGroupIds: { Type: String, Description: "Comma-separated security groups for plans, which run unreviewed code" }
  ApplySecurityGroupIds: { Type: String, Description: Comma-separated security groups for applies }
  Architecture: { Type: String, AllowedValues: [x86_64, arm64], Default: x86_64, Description: The installation's }
  JobComputeType: { Type: String, Default: BUILD_GENERAL1_SMALL, Description: The size of a job's machine }
  JobToolMirror: { Type: String, Default: "", Description: "The address that stands for https:// when a job fetches a tool" }

Conditions:
  IsArm: !Equals [!Ref Architecture, arm64]

Resources:
  # CodeBuild makes a build's network interface with the build's own role.
  NetworkInterfaces:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: !Sub network-${Name}
      Roles:
        - !Select [4, !Split [/, !Ref PlanBuildRoleArn]]
        - !Select [4, !Split [/, !Ref ApplyBuildRoleArn]]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeDhcpOptions
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
              - ec2:DescribeVpcs
            Resource: "*"
          - Effect: Allow
            Action: ec2:CreateNetworkInterfacePermission
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
            Condition:
              StringEquals: { ec2:AuthorizedService: codebuild.amazonaws.com }
              ArnLike:
                ec2:Subnet: !Split
                  - ","
                  - !Sub
                    - arn:*:ec2:*:*:subnet/${Subnets}
                    - Subnets: !Join [",arn:*:ec2:*:*:subnet/", !Split [",", !Ref SubnetIds]]

  PlanProject:
    Type: AWS::CodeBuild::Project
    DependsOn: NetworkInterfaces
    Properties:
      Name: !Sub ${InstallationStack}_plan_${Name}
      ServiceRole: !Ref PlanBuildRoleArn
      Source: { Type: NO_SOURCE, BuildSpec: "{ version: 0.2, phases: { build: { commands: [exit 1] } } }" }
      Artifacts: { Type: NO_ARTIFACTS }
      LogsConfig: { CloudWatchLogs: { Status: ENABLED, GroupName: !Sub "/stackhook/${InstallationStack}/jobs", StreamName: plan } }
      VpcConfig: { VpcId: !Ref VpcId, Subnets: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref PlanSecurityGroupIds] }
      Environment:
        Type: !If [IsArm, ARM_CONTAINER, LINUX_CONTAINER]
        Image: !If [IsArm, "aws/codebuild/amazonlinux-aarch64-standard:3.0", "aws/codebuild/amazonlinux-x86_64-standard:5.0"]
        ComputeType: !Ref JobComputeType
        EnvironmentVariables: [{ Name: STACKHOOK_TOOL_MIRROR, Value: !Ref JobToolMirror }]

  ApplyProject:
    Type: AWS::CodeBuild::Project
    DependsOn: NetworkInterfaces
    Properties:
      Name: !Sub ${InstallationStack}_apply_${Name}
      ServiceRole: !Ref ApplyBuildRoleArn
      Source: { Type: NO_SOURCE, BuildSpec: "{ version: 0.2, phases: { build: { commands: [exit 1] } } }" }
      Artifacts: { Type: NO_ARTIFACTS }
      LogsConfig: { CloudWatchLogs: { Status: ENABLED, GroupName: !Sub "/stackhook/${InstallationStack}/jobs", StreamName: apply } }
      VpcConfig: { VpcId: !Ref VpcId, Subnets: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref ApplySecurityGroupIds] }
      Environment:
        Type: !If [IsArm, ARM_CONTAINER, LINUX_CONTAINER]
        Image: !If [IsArm, "aws/codebuild/amazonlinux-aarch64-standard:3.0", "aws/codebuild/amazonlinux-x86_64-standard:5.0"]
        ComputeType: !Ref JobComputeType
        EnvironmentVariables: [{ Name: STACKHOOK_TOOL_MIRROR, Value: !Ref JobToolMirror }]
