"""Optional consumers of the event stream."""
