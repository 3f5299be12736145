"""The emitter's release. It stands here because two distributions hold this package."""

VERSION = "0.2.0"
