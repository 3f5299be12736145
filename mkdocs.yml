site_name: Lineagewatch
site_dir: build/manual
strict: true
hooks: [ops/manual.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # It would come from Google.
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

extra_css: [manual.css]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

not_in_nav: /reference/runbooks/

nav:
  - Home: index.md
  - Learning:
      - learning/first-search.md
      - learning/demo.md
      - learning/tutorial.md
      - learning/one-erasure.md
      - learning/glossary.md
  - Tasks:
      - The privacy team:
          - tasks/search-stores.md
          - tasks/remove-a-person.md
          - tasks/handle-requests.md
          - tasks/answer-access-requests.md
          - tasks/report-to-an-auditor.md
      - Data owners:
          - tasks/write-a-policy.md
          - tasks/import-classifications.md
          - tasks/limit-flows.md
      - Engineers:
          - tasks/connect-pipelines.md
          - tasks/emit-from-code.md
          - tasks/run-a-descriptor.md
          - tasks/clear-a-lakehouse.md
          - tasks/inspect-tables.md
          - tasks/query-lineage.md
      - Operators:
          - tasks/run-the-service.md
          - tasks/use-managed-kafka.md
          - tasks/route-alerts.md
          - tasks/secure-the-service.md
          - tasks/back-up-and-archive.md
          - tasks/correct-mistakes.md
          - tasks/upgrade.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/policy.md
      - reference/stores.md
      - reference/requests.md
      - reference/rules.md
      - reference/events.md
      - reference/runbooks.md
      - reference/metrics.md
      - reference/api.md
      - reference/topics.md
      - reference/snapshot.md
      - reference/compatibility.md
      - reference/changelog.md
  - Design:
      - design/architecture.md
      - design/performance.md
      - design/testing.md
      - design/adding-a-store.md
