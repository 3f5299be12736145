register:
  Churn scoring:
    job: etl/score
    owner: Data science
    purpose: Churn prediction
    legal_basis: Art. 6(1)(f) GDPR
    recipients: []
    retention: 3 years
    model: churn-2
    inputs:
      - wh/customers
  Newsletter:
    job: etl/build-mailing
    owner: Marketing, Köln
    purpose: advertising
    legal_basis: legitimate interests
    note: To be reviewed.
  Invoices:
    job: etl/build-invoices
    owner: Billing
    purpose: invoicing
    legal_basis: Art. 6(1)(c)
    recipients: [tax office, "auditors, external"]
    model: fraud-1
  Old export:
    job: etl/exprot
    owner: Sales
    purpose: lead-generation
    legal_basis: consent
