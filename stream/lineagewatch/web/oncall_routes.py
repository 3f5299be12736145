"""Acks, silences, runbooks and policy drafts."""

from fastapi import APIRouter

router = APIRouter()
