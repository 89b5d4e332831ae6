"""The devices that a playback can be served as: Modbus slaves, an MTConnect agent, an OPC UA server."""
