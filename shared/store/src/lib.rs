//! DynamoDB, S3 and SQS behind the driver's traits.
