sources:
  shop:
    kind: postgres
    host: 127.0.0.1
    port: "PORT"
    database: DATABASE
    user: postgres
    password: unused
tools:
  get_order:
    kind: postgres-sql
    source: shop
    description: One order, by its id.
    parameters:
      - { name: id, type: integer, description: The order's id. }
    statement: SELECT id, org, note, total, placed FROM orders WHERE id = $1
