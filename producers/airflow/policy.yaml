datasets:
  "file://localhost/*/subscribers.txt": {tags: {data_category: contact}}
  "file://localhost/*/mailing.txt": {tags: {data_category: contact}}
