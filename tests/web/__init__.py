"""A package, so that its tests share one browser, which stops when they end."""
