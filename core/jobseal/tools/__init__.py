"""Registered tools: their signatures, their contracts and the catalog."""
