"""Read-only Modbus TCP registers for a PLC or CNC."""
