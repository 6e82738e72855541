"""Runs MiniStack with the CloudFormation types that it lacks, made by the AWS stand-in."""

import importlib
import json
import os
import urllib.request
from typing import Any

Properties = dict[str, Any]
Made = tuple[str, Properties]

app = importlib.import_module("ministack.app")
provisioners = importlib.import_module("ministack.services.cloudformation.provisioners")


def codedeploy(action: str, fields: Properties) -> None:
    """Calls the stand-in as the administrator. It answers without calling back."""
    scope = f"{provisioners.get_account_id()}/20000101/{provisioners.get_region()}/codedeploy"
    headers = {
        "Authorization": f"AWS4-HMAC-SHA256 Credential={scope}/aws4_request, Signature=0",
        "Content-Type": "application/x-amz-json-1.1",
        "X-Amz-Target": f"CodeDeploy_20141006.{action}",
    }
    body = json.dumps({key: value for key, value in fields.items() if value is not None})
    request = urllib.request.Request(os.environ["AWS_ENDPOINT_URL"], body.encode(), headers)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).close()


def create_application(logical_id: str, properties: Properties, stack: str) -> Made:
    name = properties.get("ApplicationName", f"{stack}-{logical_id}")
    codedeploy("CreateApplication", {"applicationName": name})
    return name, {}


def delete_application(name: str, _: Properties) -> None:
    codedeploy("DeleteApplication", {"applicationName": name})


def group_settings(properties: Properties) -> Properties:
    rollback = properties.get("AutoRollbackConfiguration", {})
    return {
        "applicationName": properties["ApplicationName"],
        "serviceRoleArn": properties["ServiceRoleArn"],
        "autoScalingGroups": properties.get("AutoScalingGroups", []),
        "deploymentConfigName": properties.get("DeploymentConfigName"),
        "autoRollbackConfiguration": {
            "enabled": str(rollback.get("Enabled")).lower() == "true",
            "events": rollback.get("Events", []),
        },
    }


def create_group(logical_id: str, properties: Properties, stack: str) -> Made:
    name = properties.get("DeploymentGroupName", f"{stack}-{logical_id}")
    codedeploy("CreateDeploymentGroup", group_settings(properties) | {"deploymentGroupName": name})
    return name, {}


def update_group(name: str, _old: Properties, properties: Properties, _stack: str) -> Made:
    settings = group_settings(properties) | {"currentDeploymentGroupName": name}
    codedeploy("UpdateDeploymentGroup", settings)
    return name, {}


def delete_group(name: str, properties: Properties) -> None:
    fields = {"applicationName": properties["ApplicationName"], "deploymentGroupName": name}
    codedeploy("DeleteDeploymentGroup", fields)


as_on_aws = provisioners._lambda_url_attributes


def url_attributes(config: Properties) -> Properties:
    """Gives a webhook the address that it really has here, since the command line calls it."""
    attributes: Properties = as_on_aws(config)
    if not config["FunctionArn"].endswith("-webhook"):
        return attributes
    name = config["FunctionUrl"].removeprefix("https://").partition(".")[0]
    here = f"http://127.0.0.1:{os.environ['GATEWAY_PORT']}/_aws/lambda-url/{name}/"
    return attributes | {"FunctionUrl": here}


vars(provisioners)["_lambda_url_attributes"] = url_attributes
handlers = provisioners._RESOURCE_HANDLERS
handlers |= {
    "AWS::CodeDeploy::Application": {"create": create_application, "delete": delete_application},
    "AWS::CodeDeploy::DeploymentGroup": {
        "create": create_group,
        "update": update_group,
        "delete": delete_group,
    },
}

if __name__ == "__main__":
    app.main()
