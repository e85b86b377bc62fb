"""The logs of coding agents, which hold usage and events but no request bodies."""
