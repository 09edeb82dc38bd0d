"""STS's GetCallerIdentity, from which Terraform and several frameworks learn the account."""

from quorumq.node.front.base.caller import Caller
from quorumq.node.front.base.parameters import Parameters
from quorumq.node.front.base.results import Result
from quorumq.node.front.base.service import BaseService
from quorumq.node.front.driver import Steps
from quorumq.node.front.protocols.dialect import Dialect


class Sts(BaseService):
    name, version, target_prefix = "sts", "2011-06-15", "QuorumQIdentity."
    dialect = Dialect(f"https://sts.amazonaws.com/doc/{version}/", ())
    address_parameter = ""


def get_caller_identity(caller: Caller, _: Parameters) -> Steps[Result]:
    yield from caller.refresh()  # or a node that is cut off would vouch for a revoked key
    return {"Arn": caller.principal_arn, "UserId": caller.id, "Account": caller.account.id}
