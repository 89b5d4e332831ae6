"""CNC controls and PLCs, by MTConnect and OPC UA."""
