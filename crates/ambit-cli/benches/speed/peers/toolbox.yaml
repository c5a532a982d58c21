sources:
  shop:
    kind: sqlite
    database: app.db
tools:
  get_order:
    kind: sqlite-sql
    source: shop
    description: One order, by its id.
    parameters:
      - { name: id, type: integer, description: The order's id. }
    statement: SELECT id, org, note, total, placed FROM orders WHERE id = ?
