"""Clients of the HTTP API, for services that have neither the tools' code nor the secret."""

from jobseal.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
