"""The facts, folded into RocksDB."""
