"""A provider on loopback that counts charges and misbehaves on request."""
