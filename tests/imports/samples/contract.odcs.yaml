apiVersion: v3.1.0
kind: DataContract
id: newsletter
version: 1.2.0
status: active
domain: marketing
servers:
  - {server: live, type: postgresql, host: crm-db, port: 5432, database: crm, schema: public}
team:
  members:
    - {username: former-team, role: Owner, dateOut: 2025-01-31}
    - {username: team-crm, role: Owner}
schema:
  - name: Subscribers
    physicalName: subscribers
    customProperties:
      - {property: subject_type, value: customer}
    properties:
      - name: email
        physicalType: text
        required: true
        classification: restricted
        tags: [PII.Sensitive]
        transformSourceObjects: [customers]
      - name: address
        logicalType: object
        properties:
          - {name: city, logicalType: string, required: false}
slaProperties:
  - {property: frequency, value: 1, unit: d}
  - {property: latency, value: 4, unit: h}
  - {property: retention, value: 3, unit: y}
