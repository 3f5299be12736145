"""The DPO's exports and erasure commands."""

from fastapi import APIRouter

router = APIRouter()
