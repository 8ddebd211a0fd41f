"""What users place on the timeline: prompt spans and kept ranges."""
