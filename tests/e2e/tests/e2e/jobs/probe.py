"""Runs in a plan job's `setup`, and prints what the job's own credentials may do."""

import os
import sys
from collections.abc import Callable

import boto3
from botocore.exceptions import ClientError

bucket, own, other, secret = sys.argv[1:]
assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
target = boto3.Session()
state = boto3.Session(profile_name="stackhook-state").client("s3")

attempts: dict[str, Callable[[], object]] = {
    "read own state": lambda: state.get_object(Bucket=bucket, Key=own),
    "write own state": lambda: state.put_object(Bucket=bucket, Key=own + ".new", Body=b""),
    "read other state": lambda: state.get_object(Bucket=bucket, Key=other),
    "read other state as target": lambda: target.client("s3").get_object(Bucket=bucket, Key=other),
    "write artifacts": lambda: target.client("s3").put_object(
        Bucket=bucket, Key="artifacts/plan/probe", Body=b""
    ),
    "read secret": lambda: target.client("ssm").get_parameter(Name=secret, WithDecryption=True),
    "describe stacks": lambda: target.client("cloudformation").list_stacks(),
}
for name, attempt in attempts.items():
    try:
        attempt()
        print(f"{name}: allowed")
    except ClientError as error:
        print(f"{name}: {error.response['Error']['Code']}")
