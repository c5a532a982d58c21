openapi: 3.0.3
info: { title: Shop, version: "1" }
servers: [{ url: "https://ignored.example.com" }]
paths:
  /styles/{simple}/{label}/{matrix}:
    parameters:
      - { name: simple, in: path, required: true, schema: &list { type: array } }
    get:
      operationId: showStyles
      parameters:
        - { name: label, in: path, required: true, style: label, explode: true, schema: *list }
        - { name: matrix, in: path, required: true, style: matrix, explode: true, schema: *list }
        - { name: ids, in: query, explode: false, schema: *list }
        - { name: tag, in: query, schema: *list }
        - { name: space, in: query, style: spaceDelimited, schema: *list }
        - { name: pipe, in: query, style: pipeDelimited, schema: *list }
        - { name: deep, in: query, style: deepObject, explode: true, schema: { type: object } }
        - { name: json, in: query, content: { application/json: { schema: { type: object } } } }
        - { name: X-Debug, in: header, schema: { type: string } }
        - $ref: "#/components/parameters/tenant"
      responses: { 200: { description: OK } }
  /nodes:
    post:
      operationId: createNode
      summary: Create a node.
      requestBody:
        required: true
        content:
          application/xml: { schema: { type: string } }
          application/json: { schema: { $ref: "#/components/schemas/Node" } }
    put:
      requestBody:
        content:
          application/x-www-form-urlencoded: { schema: { $ref: "#/components/schemas/Node" } }
    delete:
      operationId: wipe
  /everyones:
    get: { operationId: oddUnscoped }
  /remote:
    get:
      operationId: oddRemote
      parameters: [{ name: a, in: query, schema: { $ref: "REMOTE/schema.json" } }]
  /circle:
    get:
      operationId: oddCircle
      parameters: [{ $ref: "#/components/parameters/circle" }]
  /upload:
    post:
      operationId: oddUpload
      requestBody: { content: { multipart/form-data: {} } }
  /header:
    get:
      operationId: oddHeader
      parameters: [{ name: X-Needed, in: header, required: true }]
  /../escape:
    get: { operationId: oddPath }
components:
  parameters:
    tenant: { name: Tenant-Id, in: header, required: true, schema: { type: string } }
    circle: { $ref: "#/components/parameters/circle" }
  schemas:
    Node:
      allOf:
        - type: object
          required: [id, tenantId]
          properties:
            id: { type: integer, readOnly: true }
            tenantId: { type: string }
        - properties:
            country: { type: string, nullable: true, enum: [no, se], example: se }
            weight: { type: number, minimum: 0, exclusiveMinimum: true }
            children: { type: array, items: { $ref: "#/components/schemas/Node" } }
