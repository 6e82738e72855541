AWSTemplateFormatVersion: "2010-09-09"
Description: Two web servers in the default VPC, and what CodeDeploy needs to deploy to them

Resources:
  Bundles:
    Type: AWS::S3::Bucket

  InstanceRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: ec2.amazonaws.com } }]
      Policies:
        - PolicyName: read-bundles
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:GetObject, s3:GetObjectVersion]
                Resource: !Sub ${Bundles.Arn}/*

  InstanceProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref InstanceRole]

  Template:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId: resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
        InstanceType: t3.micro
        IamInstanceProfile: { Arn: !GetAtt InstanceProfile.Arn }
        UserData:
          Fn::Base64: !Sub |
            #!/bin/sh
            set -e
            dnf install -y ruby wget
            wget -O /tmp/install https://aws-codedeploy-${AWS::Region}.s3.${AWS::Region}.amazonaws.com/latest/install
            ruby /tmp/install auto

  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      AvailabilityZones: !GetAZs ""
      MinSize: "2"
      MaxSize: "3"
      LaunchTemplate:
        LaunchTemplateId: !Ref Template
        Version: !GetAtt Template.LatestVersionNumber

  DeployRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: codedeploy.amazonaws.com } }]
      ManagedPolicyArns: [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSCodeDeployRole"]

  Application:
    Type: AWS::CodeDeploy::Application

  DeploymentGroup:
    Type: AWS::CodeDeploy::DeploymentGroup
    Properties:
      ApplicationName: !Ref Application
      ServiceRoleArn: !GetAtt DeployRole.Arn
      AutoScalingGroups: [!Ref Group]

Outputs:
  Application: { Value: !Ref Application }
  DeploymentGroup: { Value: !Ref DeploymentGroup }
  Bundles: { Value: !Ref Bundles }
  Group: { Value: !Ref Group }
  Template: { Value: !Ref Template }
  TemplateVersion: { Value: !GetAtt Template.LatestVersionNumber }
