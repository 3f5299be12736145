# art30-emit cannot say how it writes, or that it erases.
datasets:
  "newsletter/mailing": {writes: replace}
erasure:
  jobs: ["newsletter/erase"]
