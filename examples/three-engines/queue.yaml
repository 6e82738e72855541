AWSTemplateFormatVersion: "2010-09-09"
Description: The queue that the application reads.

Resources:
  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 345600

Outputs:
  Arn:
    Value: !GetAtt Queue.Arn
