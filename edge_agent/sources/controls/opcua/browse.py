"""The variables that a server has."""

from typing import NamedTuple

from asyncua import ua

from edge_agent.sources.controls.opcua.session import OpcUaSession, value_of

MOST_NODES = 5000
NODES_A_BROWSE = 10  # within what small PLCs allow, also of continuation points
PROPERTY = ua.ObjectIds.PropertyType


class Variable(NamedTuple):
    node: str
    path: tuple[str, ...]
    value: object
    units: str | None


async def list_variables(session: OpcUaSession, root: ua.NodeId) -> tuple[list[Variable], bool]:
    """Those below `root`, nearest first, and whether that is all. The server's own diagnostics are left out."""
    paths: dict[ua.NodeId, tuple[str, ...]] = {root: ()}
    queue, variables, unit_nodes = [root], list[ua.NodeId](), dict[ua.NodeId, ua.NodeId]()
    while queue and len(paths) <= MOST_NODES:
        parents, queue = queue[:NODES_A_BROWSE], queue[NODES_A_BROWSE:]
        for parent, children in zip(parents, await _children(session, parents), strict=True):
            for child in children:
                node, name = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex), child.BrowseName.Name
                if name == "EngineeringUnits":
                    unit_nodes[parent] = node
                elif node.NamespaceIndex and node not in paths and len(paths) <= MOST_NODES:
                    paths[node] = (*paths[parent], name or "")
                    queue.append(node)
                    standard = child.TypeDefinition.Identifier == PROPERTY and not child.BrowseName.NamespaceIndex
                    if child.NodeClass == ua.NodeClass.Variable and not standard:  # such as EURange
                        variables.append(node)
    values = await session.read([value_of(node) for node in variables])
    described = zip(unit_nodes, await session.read([value_of(node) for node in unit_nodes.values()]), strict=True)
    units = {node: each.DisplayName.Text for node, each in described if isinstance(each, ua.EUInformation)}
    found = zip(variables, values, strict=True)
    return [Variable(_name(session, node), paths[node], value, units.get(node)) for node, value in found], not queue


async def _children(session: OpcUaSession, parents: list[ua.NodeId]) -> list[list[ua.ReferenceDescription]]:
    wanted = [
        ua.BrowseDescription(
            NodeId=parent,
            BrowseDirection=ua.BrowseDirection.Forward,
            ReferenceTypeId=ua.NodeId(ua.ObjectIds.HierarchicalReferences),
            IncludeSubtypes=True,
            NodeClassMask=ua.NodeClass.Object | ua.NodeClass.Variable,
            ResultMask=ua.BrowseResultMask.All,
        )
        for parent in parents
    ]
    found = []
    with session.explained():
        for result in await session.client.uaclient.browse(ua.BrowseParameters(NodesToBrowse=wanted)):
            references = list(result.References or ())
            while result.ContinuationPoint and result.References and len(references) <= MOST_NODES:
                more = ua.BrowseNextParameters(False, [result.ContinuationPoint])
                [result] = await session.client.uaclient.browse_next(more)
                references += result.References or ()
            found.append(references)
    return found


def _name(session: OpcUaSession, node: ua.NodeId) -> str:
    """If namespaces are renumbered, a bare number could come to mean another variable. Its URI rules that out."""
    uri = dict(enumerate(session.namespaces)).get(node.NamespaceIndex)
    if isinstance(node.Identifier, int) and uri and ";" not in uri:
        return f"nsu={uri};i={node.Identifier}"
    return node.to_string()
