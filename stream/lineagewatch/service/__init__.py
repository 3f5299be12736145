"""The running service. `serve` is the process, and `service` starts a thread for each of its parts.

- `monitor_loop` applies the facts and judges them, with `follower` for a store and `rebuilder` for the next one.
- On the leader, `publisher` writes the alerts that changed, `archiver` the checkpoints, and `review` and `policy_file`
  what they have to put on record.
- `delivery` takes the published alerts to the receivers.

`preview` starts no thread: it judges a backup as the service would.
"""
