from tests.producers.support import own_settings, use_transport  # noqa: F401
