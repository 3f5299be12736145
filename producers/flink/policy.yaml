# The listener sends no tags, for the job or for its topics.
jobs:
  "flink/copy-payments": {purpose: fraud-prevention, legal_basis: legitimate-interest}
datasets:
  # `expires` is the topic's retention.
  "kafka://*/payments*": {tags: {data_category: financial}, expires: 7d}
