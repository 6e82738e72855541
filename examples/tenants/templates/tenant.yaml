AWSTemplateFormatVersion: "2010-09-09"
Description: One tenant's job queue and plan.

Parameters:
  Tenant:
    Type: String
  Plan:
    Type: String
    AllowedValues: [free, team, enterprise]
  VisibilityTimeout:
    Type: Number
    Default: 30
  DeadLetterQueueArn:
    Type: String

Resources:
  Jobs:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: !Ref VisibilityTimeout
      RedrivePolicy:
        deadLetterTargetArn: !Ref DeadLetterQueueArn
        maxReceiveCount: 5

  PlanSetting:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /tenants/${Tenant}/plan
      Type: String
      Value: !Ref Plan

Outputs:
  QueueUrl:
    Value: !Ref Jobs
