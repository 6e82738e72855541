AWSTemplateFormatVersion: "2010-09-09"
Description: What all tenants share.

Resources:
  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 604800

Outputs:
  DeadLetterQueueArn:
    Description: Where every tenant's failed jobs go.
    Value: !GetAtt DeadLetters.Arn
