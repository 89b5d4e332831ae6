"""Reading an OPC UA server. Only `source` may be imported without the [opcua] extra."""
