"""Running one attempt of a tool, or one step of a generation. Processes and Redis are the callers' business."""
