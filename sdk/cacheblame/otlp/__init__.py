"""OpenTelemetry spans and events as snapshots."""
