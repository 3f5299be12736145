"""What every layer may use: errors, time, text, threads, logs and graph algorithms."""
