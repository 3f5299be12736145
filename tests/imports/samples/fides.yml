dataset:
  - fides_key: clinic
    meta: null
    collections:
      - name: patients
        fields:
          - {name: created_at, data_categories: [system.operations]}
          - {name: diagnosis, data_categories: [user.health_and_medical]}
      - name: migrations
        fields:
          - {name: version, data_categories: [system.operations]}
      - name: notes
        fields:
          - {name: id, data_categories: [system.operations]}
          - {name: body}
  - fides_key: billing
    collections:
      - name: invoices
        fields:
          - {name: email, data_categories: [user.contact.email]}
system:
  - fides_key: invoicing
    system_type: Service
    administrating_department: Finance
    ingress: [{fides_key: clinic, type: dataset}, {fides_key: user, type: user}]
    egress: [{fides_key: billing, type: dataset}]
    privacy_declarations:
      - data_use: essential.service.payment_processing
        data_categories: [user.contact.email]
        data_subjects: [patient]
        legal_basis_for_processing: Legal obligations
      - {data_use: marketing.advertising, dataset_references: [billing]}
