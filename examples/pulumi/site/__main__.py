"""A site's banner in Parameter Store, through a dynamic provider, so that no plug-in is needed."""

from typing import Any

import pulumi
from pulumi import dynamic

Properties = dict[str, Any]


def ssm() -> Any:
    import boto3

    return boto3.client("ssm")


def put(wanted: Properties) -> None:
    ssm().put_parameter(Name=wanted["name"], Value=wanted["value"], Type="String", Overwrite=True)


class Parameters(dynamic.ResourceProvider):
    def create(self, props: Properties) -> dynamic.CreateResult:
        put(props)
        return dynamic.CreateResult(props["name"], props)

    def read(self, id_: str, props: Properties) -> dynamic.ReadResult:
        found = ssm().get_parameters(Names=[id_])["Parameters"]
        return dynamic.ReadResult(id_, {**props, "value": found[0]["Value"] if found else None})

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.DiffResult:
        changed = [key for key in ("name", "value") if _olds.get(key) != _news[key]]
        return dynamic.DiffResult(bool(changed), [key for key in changed if key == "name"])

    def update(self, _id: str, _olds: Properties, _news: Properties) -> dynamic.UpdateResult:
        put(_news)
        return dynamic.UpdateResult(_news)

    def delete(self, _id: str, _props: Properties) -> None:
        ssm().delete_parameters(Names=[_id])


class Parameter(dynamic.Resource):
    def __init__(self, name: str, props: Properties) -> None:
        super().__init__(Parameters(), name, props)


config = pulumi.Config()
wanted = {"name": config.require("parameter"), "value": config.require("banner")}
banner = Parameter("banner", wanted)
pulumi.export("parameter", banner.id)
